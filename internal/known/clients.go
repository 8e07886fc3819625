package known

import (
	"reflect"
	"strings"
)

// shapes recognise an error by its methods and fields, whichever client it is
// from. They are tried on every type that has no row in clients.
var shapes = []func(reflect.Type) reader{
	withMethods(withSQLState),
	withMethods(sqlServerError),
	withMethods(redisError),
	withMethods(awsRetryable),
	withMethods(awsErrorCode),
	withMethods(awsConnection),
	withMethods(awsV1Error),
	withMethods(azureNonRetriable),
	mongoError,
	grpcStatus,
	http2Error,
	withMethods(timeout),
}

// clients has the types that need more than their shape. An HTTP status or
// response in one of them is read all the same, so a row adds only the exceptions.
var clients = []row[Fact]{
	// Web services
	{"internal/apierror", "Error", stainlessError},        // OpenAI, Anthropic
	{"go-github/github", "ErrorResponse", always(Fact{})}, // no exceptions
	{"go-github/github", "RateLimitError", githubRateLimit},
	{"go-github/github", "AbuseRateLimitError", githubSecondaryLimit},
	{"go-github/github", "AcceptedError", always(Fact{Class: Pending, Doubtful: true})},
	{"stripe-go", "Error", stripeError},
	{"stripe-go", "V2RawError", stripeError},
	{"stripe-go", "RateLimitError", always(throttled)},
	{"googleapi", "Error", googleError},
	{"gax-go/apierror", "APIError", gaxError},
	{"azcore/internal/exported", "ResponseError", byNumber(azureStatus, "StatusCode")},
	{"azcore/runtime", "bodyDownloadError", always(doubtful)},
	{"apimachinery/pkg/api/errors", "StatusError", kubernetesError},
	{"minio-go", "ErrorResponse", minioError},
	{"x/oauth2", "RetrieveError", oauth2Error},
	{"aws/retry", "MaxAttemptsError", byNumber(func(n int64) Fact { return Fact{Attempts: int(n)} }, "Attempt")},
	{"aws/ratelimit", "QuotaExceededError", always(Fact{Refused: true})},
	{"smithy-go", "InvalidParamsError", always(permanent)},
	{"smithy-go", "SerializationError", always(permanent)},
	{"aws/request", "ErrInvalidParams", always(permanent)},

	// RPC
	{"grpc/internal/status", "Error", grpcError},
	{"connectrpc.com/connect", "Error", connectError},

	// Databases
	{"pgconn", "ParseConfigError", always(permanent)},
	{"pgconn", "connLockError", withMethods(pgxLockError)},
	{"pgx", "ScanArgError", always(doubtful)},
	{"pgdriver", "Error", withMethods(bunError)},
	{"", "MySQLError", withMethods(mysqlError)},
	{"sqlite", "Error", withMethods(sqliteError)},
	{"go-sqlite", "Error", withMethods(sqliteError)},
	{"go-sqlite3", "Error", withMethods(sqliteError)},
	{"go-sqlite3", "ErrorCode", byNumber(sqliteCode)},
	{"go-sqlite3", "ExtendedErrorCode", byNumber(sqliteCode)},
	{"", "OracleError", byNumber(oracleCode, "ErrCode")},
	{"", "OraErr", withMethods(godrorError)},
	{"clickhouse-go/lib/proto", "Exception", withMethods(clickHouseError)},
	{"ch-go", "Exception", withMethods(clickHouseError)},
	{"", "SnowflakeError", withMethods(snowflakeError)},
	{"spanner", "Error", spannerError},
	{"spanner", "TransactionOutcomeUnknownError", always(Fact{Class: Transient, Doubtful: true, notes: outcomeUnknown})},
	{"go-mssqldb", "RetryableError", always(badConn)},
	{"go-mssqldb", "StreamError", always(badConn)},
	{"mongo-driver/mongo", "InvalidArgumentError", always(permanent)},
	{"mongo-driver/mongo", "MarshalError", always(permanent)},

	// Queues and mail
	{"franz-go/pkg/kerr", "Error", franzError},
	{"sarama", "KError", byNumber(kafkaCode)},
	{"sarama", "ConfigurationError", always(permanent)},
	{"sarama", "PacketEncodingError", always(permanent)},
	{"nats.go", "APIError", jetStreamError},
	{"nats.go", "jsError", jetStreamSentinel},
	{"nats.go/jetstream", "APIError", jetStreamError},
	{"nats.go/jetstream", "jsError", jetStreamSentinel},
	{"net/textproto", "Error", byNumber(replyCode, "Code")},

	// Other retry libraries; their markers are in foreignMarkers
	{"avast/retry-go", "Error", avastGaveUp},
}

type timeouter interface{ Timeout() bool }

func timeout(e timeouter) Fact {
	if e.Timeout() {
		return broken
	}
	return Fact{}
}

// http2Error recognises a reset stream and a GOAWAY. net/http has its own copy
// of these types, under names that differ between releases of Go.
func http2Error(t reflect.Type) reader {
	has := func(suffix, name string) bool {
		return strings.HasSuffix(indirect(t).Name(), suffix) && field(t, name).exists()
	}
	if has("StreamError", "StreamID") || has("GoAwayError", "LastStreamID") {
		return always(broken)(t)
	}
	return nil
}

// avastGaveUp reads a slice that has the error of each attempt.
func avastGaveUp(t reflect.Type) reader {
	attempts := field(t)
	return func(err error) Fact { return Fact{Attempts: attempts.len(err), notes: history} }
}

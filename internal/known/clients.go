package known

import (
	"reflect"
	"slices"
	"strings"
)

// A reader returns what one error says, apart from those that it wraps.
type reader = func(error) Fact

// describe calls add with each thing that err says. Of two that are equally
// telling, the first counts.
func describe(err error, add func(Fact)) {
	if slices.Contains(systemPackages, namedType(err).PkgPath()) {
		add(bySystemType(err))
		return
	}
	add(byResponse(err))
	if read := lookUp(clients, err); read != nil {
		add(read(err))
		return
	}
	for _, read := range shapes {
		add(read(err))
	}
}

// shapes recognise an error by its methods and fields, whichever client it is
// from. They are tried on every type that has no row in clients.
var shapes = []reader{
	withMethods(withSQLState),
	withMethods(sqlServerError),
	withMethods(redisError),
	withMethods(awsRetryable),
	withMethods(awsErrorCode),
	withMethods(awsConnection),
	withMethods(awsV1Error),
	withMethods(azureNonRetriable),
	withMethods(mongoError),
	grpcError,
	http2Error,
	withMethods(timeout),
	batchError,
}

// clients has the types that need more than their shape. An HTTP status or
// response in one of them is read all the same, so a row adds only the exceptions.
var clients = []row[Fact]{
	// Web services
	{"internal/apierror", "Error", stainlessError}, // OpenAI, Anthropic
	{"go-github/github", "RateLimitError", githubRateLimit},
	{"go-github/github", "AbuseRateLimitError", githubSecondaryLimit},
	{"go-github/github", "AcceptedError", always(Fact{Class: Pending})},
	{"stripe-go", "Error", stripeError},
	{"stripe-go", "V2RawError", stripeError},
	{"stripe-go", "RateLimitError", always(throttled)},
	{"googleapi", "Error", googleError},
	{"gax-go/apierror", "APIError", gaxError},
	{"azcore/internal/exported", "ResponseError", if412(conflict)},
	{"azcore/runtime", "bodyDownloadError", always(permanent)},
	{"apimachinery/pkg/api/errors", "StatusError", kubernetesError},
	{"vault/api", "ResponseError", if412(unavailable)}, // the node has not caught up
	{"", "ElasticsearchError", elasticsearchError},
	{"minio-go", "ErrorResponse", minioError},
	{"x/oauth2", "RetrieveError", oauth2Error},
	{"aws/retry", "MaxAttemptsError", byNumber(func(n int64) Fact { return Fact{Attempts: int(n)} }, "Attempt")},
	{"aws/ratelimit", "QuotaExceededError", always(Fact{Exhausted: true})},
	{"dynamodb/types", "TransactionCanceledException", dynamoCancellation},
	{"smithy-go", "InvalidParamsError", always(rejected)},
	{"smithy-go", "SerializationError", always(rejected)},
	{"aws/request", "ErrInvalidParams", always(rejected)},

	// RPC
	{"connectrpc.com/connect", "Error", connectError},
	{"v3rpc/rpctypes", "EtcdError", etcdError},
	{"go.temporal.io/api/serviceerror", "ResourceExhausted", byNumber(temporalLimit, "Cause")},
	{"go.temporal.io/api/serviceerror", "NamespaceNotActive", always(unavailable)}, // it is failing over

	// Databases
	{"pgconn", "ParseConfigError", always(rejected)},
	{"pgconn", "ConnectError", always(Fact{notes: ofDatabase})},
	{"pgconn", "pgconnError", always(Fact{notes: ofDatabase})},
	{"pgconn", "connLockError", func(err error) Fact { return byDriverWords(err.Error()) }},
	{"pgx", "ScanArgError", always(permanent)},
	{"pgdriver", "Error", withMethods(bunError)},
	{"", "MySQLError", mysqlError},
	{"sqlite", "Error", sqliteError},
	{"go-sqlite", "Error", sqliteError},
	{"go-sqlite3", "Error", sqliteError},
	{"go-sqlite3", "ErrorCode", byNumber(sqliteCode)},
	{"go-sqlite3", "ExtendedErrorCode", byNumber(sqliteCode)},
	{"go-mssqldb", "RetryableError", always(badConn)},
	{"go-mssqldb", "StreamError", always(badConn)},
	{"", "OracleError", byNumber(oracleCode, "ErrCode")},
	{"", "OraErr", withMethods(godrorError)},
	{"clickhouse-go/lib/proto", "Exception", clickHouseError},
	{"ch-go", "Exception", clickHouseError},
	{"", "SnowflakeError", snowflakeError},
	{"spanner", "Error", spannerError},
	{"spanner", "TransactionOutcomeUnknownError", always(lostCommit)},
	{"mongo-driver/mongo", "ClientBulkWriteException", mongoCodes},
	{"mongo-driver/mongo", "InvalidArgumentError", always(rejected)},
	{"mongo-driver/mongo", "MarshalError", always(rejected)},

	// Queues and mail
	{"franz-go/pkg/kerr", "Error", franzError},
	{"kafka-go", "Error", byNumber(kafkaCode)},
	{"sarama", "KError", byNumber(kafkaCode)},
	{"sarama", "ConfigurationError", always(rejected)},
	{"sarama", "PacketEncodingError", always(rejected)},
	{"nats.go", "APIError", jetStreamError},
	{"nats.go", "jsError", jetStreamSentinel},
	{"nats.go/jetstream", "APIError", jetStreamError},
	{"nats.go/jetstream", "jsError", jetStreamSentinel},
	{"net/textproto", "Error", byNumber(replyCode, "Code")},

	// Other retry libraries; their markers are in foreignMarkers
	{"avast/retry-go", "Error", avastGaveUp},
}

// A row says how to read one named type, or a pointer to it.
type row[T any] struct {
	// pkg is the end of its import path, less any major version, so that every
	// version counts and so do forks. It is empty for any package.
	pkg, name string
	read      func(error) T
}

// lookUp returns the reader that the table has for the type of err, or nil.
func lookUp[T any](table []row[T], err error) func(error) T {
	t := namedType(err)
	name := t.Name()
	for _, r := range table {
		if r.name == name && (r.pkg == "" || strings.HasSuffix(unversioned(t.PkgPath()), "/"+r.pkg)) {
			return r.read
		}
	}
	return nil
}

func unversioned(importPath string) (pkg string) {
	for element := range strings.SplitSeq(importPath, "/") {
		if number, ok := strings.CutPrefix(element, "v"); !ok || !digits(number) {
			pkg += "/" + element
		}
	}
	return pkg
}

func namedType(err error) reflect.Type {
	t := reflect.TypeOf(err)
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// always is for a type whose every value means the same.
func always[T any](meaning T) func(error) T { return func(error) T { return meaning } }

// withMethods is for the types that implement I.
func withMethods[I any](read func(I) Fact) reader {
	return func(err error) Fact {
		if e, ok := err.(I); ok {
			return read(e)
		}
		return Fact{}
	}
}

// byNumber is for a type that a number in the named field explains. With no
// name, the error is the number.
func byNumber(explain func(int64) Fact, field ...string) reader {
	return func(err error) Fact { return explain(get(err, field...).int()) }
}

func batchError(err error) Fact {
	if isBatch(err) {
		return Fact{notes: batch}
	}
	return Fact{}
}

package known

import "strings"

func awsRetryable(e interface{ RetryableError() bool }) Fact {
	if e.RetryableError() {
		return transient
	}
	return permanent
}

func awsConnection(e interface{ ConnectionError() bool }) Fact {
	if e.ConnectionError() { // true for a bad certificate too
		return broken
	}
	return Fact{}
}

func awsErrorCode(e interface{ ErrorCode() string }) Fact { return awsCode(e.ErrorCode()) }

func awsCode(code string) Fact {
	switch code {
	case "Throttling", "ThrottlingException", "ThrottledException", "RequestThrottled", "RequestThrottledException",
		"TooManyRequestsException", "ProvisionedThroughputExceededException",
		"RequestLimitExceeded", "BandwidthLimitExceeded", "LimitExceededException", "SlowDown",
		"PriorRequestNotComplete", "EC2ThrottledException",
		"SlowDownRead", "SlowDownWrite": // MinIO
		return throttled
	case "TransactionInProgressException": // an earlier request with this token is under way
		return overloaded
	case "RequestTimeout", "RequestTimeoutException":
		return transient
	case "ExpiredToken", "ExpiredTokenException", "InvalidToken": // the next request is signed anew
		return unavailable
	case "ConditionalRequestConflict", "PreconditionFailed", "OperationAborted", // S3
		"TransactionConflictException", "ReplicatedWriteConflictException": // DynamoDB
		return conflict
	}
	return Fact{}
}

// awsThrottle reports whether h names a throttle, which most services send with
// a 400. The code may have a namespace before it, and a URL or the party at fault after.
func awsThrottle(h header) bool {
	code, _, _ := strings.Cut(h.first("X-Amzn-Errortype"), ":")
	queryCode, _, _ := strings.Cut(h.first("X-Amzn-Query-Error"), ";")
	return awsCode(code[strings.IndexByte(code, '#')+1:]) == throttled || awsCode(queryCode) == throttled
}

// dynamoCancellation returns the most cautious of the reasons, one for each item,
// for which DynamoDB rolled a transaction back.
func dynamoCancellation(err error) (f Fact) {
	for reason := range get(err, "CancellationReasons").items() {
		switch reason.get("Code").string() {
		case "", "None":
		case "TransactionConflict":
			f = moreCautious(f, conflict)
		case "ThrottlingError", "ProvisionedThroughputExceeded":
			f = moreCautious(f, throttled)
		default:
			return rejected
		}
	}
	return f
}

// awsV1 is the awserr.Error of the first AWS SDK.
type awsV1 interface {
	Code() string
	OrigErr() error
}

func awsV1Error(e awsV1) Fact { return awsV1Code(e.Code()) }

// awsV1Code adds the codes that the first AWS SDK and minio-go have of their own.
func awsV1Code(code string) Fact {
	switch code {
	case "RequestError", "ResponseTimeout":
		return broken
	case "RequestCanceled":
		return interrupted
	case "InternalError": // S3 can send it with a 200
		return transient
	case "RequestExpired":
		return unavailable
	}
	return awsCode(code)
}

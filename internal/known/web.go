package known

import (
	"cmp"
	"reflect"
	"strings"
	"time"
)

// stainlessError reads the error of openai-go, anthropic-sdk-go and other SDKs
// from the same generator.
func stainlessError(err error) Fact {
	switch status := get(err, "StatusCode").int(); {
	case status == 409: // a lock timed out
		return conflict
	case status == 429 && get(err, "Code").string() == "insufficient_quota": // no credit is left
		return rejected
	case status < 300:
		return streamEvent(call(reflect.ValueOf(err).MethodByName("Type")).string())
	}
	return Fact{}
}

// streamEvent classifies an error that Anthropic sends after a 200.
func streamEvent(errorType string) Fact {
	switch errorType {
	case "rate_limit_error", "overloaded_error":
		return overloaded
	case "api_error", "timeout_error":
		return transient
	case "invalid_request_error", "authentication_error", "billing_error", "permission_error", "not_found_error":
		return permanent
	}
	return Fact{}
}

// githubRateLimit and githubSecondaryLimit read the wait from the error, since
// until it is over go-github sends nothing and makes up a 403 with no header.
func githubRateLimit(err error) Fact {
	return throttled.after(time.Until(to[time.Time](get(err, "Rate", "Reset", "Time"))))
}

func githubSecondaryLimit(err error) Fact {
	const unnamed = time.Minute // what GitHub's docs ask for if the response names no wait
	return throttled.after(cmp.Or(time.Duration(get(err, "RetryAfter").int()), unnamed))
}

func stripeError(err error) Fact {
	switch code := get(err, "Code").string(); {
	case code == "lock_timeout":
		return conflict
	case get(err, "HTTPStatusCode").int() == 409: // another request with this key is under way
		return conflict.unproven()
	}
	return Fact{}
}

// googleError is precise, to outrank the gRPC code that gax makes up for it.
func googleError(err error) Fact {
	status := int(get(err, "Code").int())
	f := responseFact(err, status, headerIn(get(err)))
	f.rank = precise
	if status == 412 || status == 409 && strings.Contains(get(err, "Body").string(), `"ABORTED"`) {
		f.Class = Conflict
	}
	for item := range get(err, "Errors").items() {
		switch reason := item.get("Reason").string(); {
		case status == 403 && (reason == "rateLimitExceeded" || reason == "userRateLimitExceeded"):
			f.Class = Throttled
		case status == 409 && reason == "aborted":
			f.Class = Conflict
		}
	}
	return f
}

// azureNonRetriable wraps whatever kept the client from getting a token, the end
// of its context included.
func azureNonRetriable(interface{ NonRetriable() }) Fact {
	return Fact{Class: Permanent, Interrupted: true}
}

// if412 is for a service whose 412 heals.
func if412(f Fact) reader {
	return func(err error) Fact {
		if get(err, "StatusCode").int() == 412 {
			return f
		}
		return Fact{}
	}
}

func kubernetesError(err error) Fact {
	status := get(err, "ErrStatus")
	f := responseFact(err, int(status.get("Code").int()), nil)
	switch wait := time.Duration(status.get("Details", "RetryAfterSeconds").int()) * time.Second; {
	case status.get("Reason").string() == "Conflict": // AlreadyExists is a 409 too
		return conflict
	case wait > 0:
		f.Class, f.Wait = Throttled, wait
	}
	return f
}

// elasticsearchError reads the error of the typed API. An update by query keeps what
// it has written, and answers with the status of its worst failure and no cause.
func elasticsearchError(err error) Fact {
	status, cause := int(get(err, "Status").int()), get(err, "ErrorCause")
	f := responseFact(err, status, nil)
	if status == 409 && !strings.Contains(cause.get("Reason").string(), "document already exists") {
		f.Class = Conflict
	}
	if cause.get("Type").string() == "" {
		return f.unproven()
	}
	return f
}

func minioError(err error) Fact {
	switch get(err, "StatusCode").int() {
	case 412:
		return conflict
	case 499: // nginx took the client to have gone
		return transient
	}
	return awsV1Code(get(err, "Code").string())
}

// oauth2Error reads the code of RFC 6749, which some servers send with a 200.
func oauth2Error(err error) Fact {
	switch get(err, "ErrorCode").string() {
	case "":
		return Fact{}
	case "temporarily_unavailable", "server_error":
		return transient
	}
	return rejected.atBest(byName) // unless the status says otherwise
}

package clients

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

func dynamo(url string, hc *http.Client, retryer aws.Retryer) *dynamodb.Client {
	return dynamodb.New(dynamodb.Options{
		Region: "test", BaseEndpoint: &url, HTTPClient: hc, Retryer: retryer, Logger: logging.Nop{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "test", SecretAccessKey: "test"}, nil
		}),
	})
}

var awsV2 = awsV2With(aws.NopRetryer{})

func awsV2With(retryer aws.Retryer) sdk {
	return func(_ testing.TB, url string, hc *http.Client) operation {
		client := dynamo(url, hc, retryer)
		return func(ctx context.Context) error {
			return errorOf(client.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: []types.TransactWriteItem{{}}}))
		}
	}
}

// awsStandard is the SDK's own retryer, with no waits and that many tokens in its budget.
func awsStandard(tokens uint) aws.Retryer {
	return awsretry.NewStandard(func(o *awsretry.StandardOptions) {
		o.MaxAttempts, o.RateLimiter = 3, ratelimit.NewTokenRateLimit(tokens)
		o.Backoff = awsretry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 0, nil })
	})
}

func dynamoBody(code string) string {
	return fmt.Sprintf(`{"__type": "com.amazonaws.dynamodb.v20120810#%s"}`, code)
}

// awsCodes returns those that the SDK retries, and some that nobody should.
func awsCodes() []string {
	codes := []string{"AccessDeniedException", "ConditionalCheckFailedException", "ResourceNotFoundException", "ValidationException"}
	codes = slices.AppendSeq(codes, maps.Keys(awsretry.DefaultRetryableErrorCodes))
	return slices.AppendSeq(codes, maps.Keys(awsretry.DefaultThrottleErrorCodes))
}

func TestCompareAWS(t *testing.T) {
	const races = "ConditionalRequestConflict OperationAborted PreconditionFailed ReplicatedWriteConflictException TransactionConflictException"
	c, standard := comparison{t: t}, awsStandard(1<<20)
	for _, code := range append(awsCodes(), reasons{"": races + " ExpiredTokenException"}.codes()...) {
		err := awsV2.fail(t, reply(400, dynamoBody(code)))
		c.add(code, standard.IsErrorRetryable(err), err)
		class, _ := retry.Classify(err)
		assert.Equal(t, awsretry.IsErrorThrottles(awsretry.DefaultThrottles).IsErrorThrottle(err).Bool(), class == throttled, code)
	}
	c.addStatuses(awsV2With(standard), awsV2, func(int) string { return dynamoBody("Test") })
	c.differs(reasons{
		lostRace: races, "the SDK drops its cached credentials on it": "ExpiredTokenException",
		"the request timed out": "408", tooEarly: "425", unlistedStatus: unlisted5xx,
	}, nil)
}

func TestAWSBeforeAndAfterItSends(t *testing.T) {
	s := serve(t, reply(200, "", "Content-Length: 100"))
	assertClass(t, transient, awsV2(t, s.URL, s.Client())(t.Context()))
	assertClass(t, permanent, errorOf(dynamo(s.URL, s.Client(), aws.NopRetryer{}).GetItem(t.Context(), nil)))
}

func TestAWSAsksForAWait(t *testing.T) {
	err := awsV2.fail(t, reply(400, dynamoBody("ThrottlingException"), "X-Amz-Retry-After: 1500"))
	assert.Equal(t, 1500*time.Millisecond, assertClass(t, throttled, err))
}

func TestDynamoCancelsATransaction(t *testing.T) {
	for want, codes := range map[retry.Class][]any{
		conflict:  {"None", "TransactionConflict"},
		throttled: {"TransactionConflict", "ThrottlingError"},
		permanent: {"TransactionConflict", "ConditionalCheckFailed"},
	} {
		body := fmt.Sprintf(`{"__type": "TransactionCanceledException", "CancellationReasons": [{"Code": %q}, {"Code": %q}]}`, codes...)
		err := awsV2.fail(t, reply(400, body))
		assertClass(t, want, err)
		assert.True(t, retry.HadNoEffect(err))
	}
	assert.False(t, retry.HadNoEffect(awsV2.fail(t, reply(400, dynamoBody("TransactionInProgressException")))))
}

func TestAWSRefusalAfterItsOwnRetryIsNoProof(t *testing.T) {
	refusal := reply(400, dynamoBody("ConditionalCheckFailedException"))
	assert.True(t, retry.HadNoEffect(awsV2With(awsStandard(500)).fail(t, refusal)))

	s := serve(t, hangUp, refusal)
	err := awsV2With(awsStandard(500))(t, s.URL, s.Client())(t.Context())
	assertClass(t, permanent, err)
	assert.False(t, retry.HadNoEffect(err))
}

func TestAWSAttemptsCount(t *testing.T) {
	for name, tc := range map[string]struct {
		limit    int
		tokens   uint
		requests int
		reason   error
	}{
		"3 over 3":        {3, 500, 3, retry.ErrMaxAttempts},
		"10 over 3":       {10, 500, 12, retry.ErrMaxAttempts},
		"an empty budget": {10, 0, 1, retry.ErrBudgetExhausted},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, reply(503, dynamoBody("ServiceUnavailable")))
			call := awsV2With(awsStandard(tc.tokens))(t, s.URL, s.Client())
			var gaveUp *retry.Error
			require.ErrorAs(t, retry.Do(retrytest.Context(t), call, retry.MustNew(retry.WithMaxAttempts(tc.limit))), &gaveUp)
			assert.Equal(t, tc.reason, gaveUp.Reason)
			assert.Equal(t, tc.requests, gaveUp.Attempts)
			assert.Equal(t, tc.requests, s.count())
		})
	}
}

func TestTransportUnderTheAWSSDK(t *testing.T) {
	for code, requests := range map[string]int{"ThrottlingException": 2, "ValidationException": 1, "TransactionInProgressException": 1} {
		s := serve(t, reply(400, "{}", "X-Amzn-ErrorType: "+code), reply(200, "{}"))
		// The SDK's request bodies cannot be read twice.
		hc := retryhttp.NewClient(nil, retryhttp.WithBodyBuffer(1<<20))
		err := awsV2(t, s.URL, hc)(retrytest.Context(t))
		assert.Equal(t, requests == 2, err == nil, "%s: %v", code, err)
		assert.Equal(t, requests, s.count(), code)
	}
}

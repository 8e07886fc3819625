//go:build unix

package integration

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

// dynamo returns a client that knows nothing but the endpoint and a dummy key.
func dynamo(endpoint string, retryer aws.Retryer) *dynamodb.Client {
	return dynamodb.New(dynamodb.Options{
		Region: "test", BaseEndpoint: &endpoint, Retryer: retryer, Logger: logging.Nop{},
		HTTPClient: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "test", SecretAccessKey: "test"}, nil
		}),
	})
}

func listTables(endpoint string, retryer aws.Retryer) func(context.Context) error {
	client := dynamo(endpoint, retryer)
	return func(ctx context.Context) error {
		_, err := client.ListTables(ctx, nil)
		return err
	}
}

func awsError(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"__type": "com.amazonaws.dynamodb.v20120810#%s"}`, code)
	}
}

func serve(t *testing.T, h http.HandlerFunc) (url string) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or closing would reset the connection
		h(w, r)
	}))
	t.Cleanup(s.Close)
	return s.URL
}

func TestClassifyAWS(t *testing.T) {
	for _, tc := range []struct {
		status int
		code   string
		want   retry.Class
	}{
		{400, "AccessDeniedException", retry.ClassPermanent},
		{400, "ValidationException", retry.ClassPermanent},
		{400, "ResourceNotFoundException", retry.ClassPermanent},
		{400, "ConditionalCheckFailedException", retry.ClassPermanent},
		{403, "InvalidClientTokenId", retry.ClassPermanent},
		{400, "ProvisionedThroughputExceededException", retry.ClassThrottled},
		{400, "ThrottlingException", retry.ClassThrottled},
		{503, "SlowDown", retry.ClassThrottled},
		{429, "Unmodelled", retry.ClassThrottled},
		{400, "RequestTimeout", retry.ClassTransient},
		{500, "InternalServerError", retry.ClassTransient},
		{503, "ServiceUnavailable", retry.ClassTransient},
	} {
		assertClass(t, tc.want, tc.code, listTables(serve(t, awsError(tc.status, tc.code)), aws.NopRetryer{}))
	}

	dropping := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	assertClass(t, retry.ClassTransient, "request send failed", listTables(dropping, aws.NopRetryer{}))

	truncating := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "100") })
	assertClass(t, retry.ClassTransient, "EOF", listTables(truncating, aws.NopRetryer{}))

	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	assertClass(t, retry.ClassPermanent, "certificate", listTables(untrusted.URL, aws.NopRetryer{}))

	assertClass(t, retry.ClassPermanent, "missing required field", func(ctx context.Context) error {
		_, err := dynamo(dropping, aws.NopRetryer{}).GetItem(ctx, nil)
		return err
	})
}

func TestAWSAsksForAWait(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Amz-Retry-After", "1500")
		awsError(400, "ThrottlingException")(w, r)
	})
	class, wait := retry.Classify(listTables(url, aws.NopRetryer{})(t.Context()))
	assert.Equal(t, retry.ClassThrottled, class)
	assert.Equal(t, 1500*time.Millisecond, wait)
}

func TestAWSAttemptsCount(t *testing.T) {
	for name, tc := range map[string]struct {
		limit    int
		tokens   uint // in the SDK's own budget
		requests int
		reason   error
	}{
		"3 over 3":        {3, 500, 3, retry.ErrMaxAttempts},
		"10 over 3":       {10, 500, 12, retry.ErrMaxAttempts},
		"an empty budget": {10, 0, 1, retry.ErrBudgetExhausted},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int64
			url := serve(t, func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				awsError(503, "ServiceUnavailable")(w, r)
			})
			sdk := awsretry.NewStandard(func(o *awsretry.StandardOptions) {
				o.MaxAttempts, o.RateLimiter = 3, ratelimit.NewTokenRateLimit(tc.tokens)
				o.Backoff = awsretry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 0, nil })
			})
			err := retry.Do(t.Context(), listTables(url, sdk), new(history).policy(retry.WithMaxAttempts(tc.limit)))
			var gaveUp *retry.Error
			require.ErrorAs(t, err, &gaveUp)
			assert.Equal(t, tc.reason, gaveUp.Reason)
			assert.Equal(t, tc.requests, gaveUp.Attempts)
			assert.EqualValues(t, tc.requests, requests.Load())
		})
	}
}

package clients

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v85"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func TestStatuses(t *testing.T) {
	for _, c := range webClients {
		t.Run(c.name, func(t *testing.T) {
			for status, want := range map[int]int{400: 1, 401: 1, 404: 1, 501: 1, 429: 3, 500: 3, 502: 3, 503: 3} {
				s := serve(t, reply(status, c.body(status)))
				err := retry.Do(retrytest.Context(t), c.sdk(t, s.URL, s.Client()), retry.MustNew(retry.WithUnknownErrorsPermanent()))
				if c.name == "connect" && status == http.StatusTooManyRequests {
					want = 1 // with no wait, it may mean that a message is too large
				}
				assert.Equal(t, want, s.count(), "%d: %v", status, err)
				if status != http.StatusTooManyRequests && want == 1 {
					assertClass(t, permanent, c.fail(t, reply(status, c.body(status))))
					assert.Equal(t, status >= 500, inDoubt(t, err), status)
				}
			}
		})
	}
}

func TestRetryAfter(t *testing.T) {
	for _, c := range webClients {
		t.Run(c.name, func(t *testing.T) {
			s := serve(t, reply(429, c.body(429), "retry-after: 4"))
			var r retrytest.Recorder
			require.Error(t, retry.Do(retrytest.Context(t), c.sdk(t, s.URL, s.Client()), retry.MustNew(retry.WithObserver(r.Observe))))
			first := r.Events(retry.EventRetry)[0]
			assert.Equal(t, throttled, first.Class)
			keepsHeader := c.name != "minio" && c.name != "aws v1"
			assert.Equal(t, keepsHeader, first.Wait >= 4*time.Second, first.Wait)
		})
	}
}

func TestNetworkFailures(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	for _, c := range webClients {
		t.Run(c.name, func(t *testing.T) {
			assertClass(t, transient, c.fail(t, hangUp))
			if c.name != "minio" { // which is given no scheme
				assertClass(t, permanent, c.sdk(t, untrusted.URL, &http.Client{Transport: new(http.Transport)})(t.Context()))
			}
		})
	}
}

func TestWhatAServiceMeans(t *testing.T) {
	google := func(status int, rest string) http.HandlerFunc {
		return reply(status, fmt.Sprintf(`{"error": {"code": %d, %s}}`, status, rest))
	}
	retryInfo := `"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1.5s"}]`
	secondary := `{"documentation_url": "https://docs.github.com/rest#secondary-rate-limits"}`
	for _, tc := range []struct {
		name  string
		sdks  []sdk
		reply http.HandlerFunc
		class retry.Class
		wait  time.Duration
	}{
		{"do not retry", []sdk{openAI, claude}, reply(409, errorObject(0), "x-should-retry: false"), permanent, 0},
		{"do retry", []sdk{openAI, claude}, reply(400, errorObject(0), "x-should-retry: true"), transient, 0},
		{"milliseconds", []sdk{openAI, claude, azure}, reply(429, errorObject(0), "retry-after-ms: 250"), throttled, 250 * time.Millisecond},
		{"a lock", []sdk{openAI, claude, stripeAPI}, reply(409, errorObject(0)), conflict, 0},
		{"overloaded", []sdk{claude}, reply(529, errorObject(0)), throttled, 0},
		{"no credit", []sdk{openAI}, reply(429, `{"error": {"code": "insufficient_quota"}}`), permanent, 0},

		{"Stripe's lock", []sdk{stripeAPI}, reply(429, `{"error": {"code": "lock_timeout"}}`), conflict, 0},
		{"Stripe's stored 500", []sdk{stripeAPI}, reply(500, errorObject(0), "Stripe-Should-Retry: false"), permanent, 0},

		{"GitHub's secondary limit", []sdk{gitHub}, reply(403, secondary, "Retry-After: 5"), throttled, 5 * time.Second},
		{"the same with no wait", []sdk{gitHub}, reply(403, secondary), throttled, time.Minute},
		{"forbidden", []sdk{gitHub}, reply(403, "{}", "X-RateLimit-Remaining: 7", "X-RateLimit-Reset: 4102444800"), permanent, 0},
		{"accepted", []sdk{gitHub}, reply(202, "{}"), retry.ClassPending, 0},
		{"not modified", []sdk{gitHub, googleAPI}, reply(304, ""), permanent, 0},

		{"Google's 409", []sdk{googleAPI, googleCloud, googleBoth}, google(409, `"status": "ALREADY_EXISTS"`), permanent, 0},
		{"aborted", []sdk{googleAPI, googleCloud, googleBoth}, google(409, `"status": "ABORTED"`), conflict, 0},
		{"Google's 408", []sdk{googleAPI, googleCloud, googleBoth}, google(408, `"message": "no"`), transient, 0},
		{"Google's limit", []sdk{googleAPI, googleCloud, googleBoth}, google(403, `"errors": [{"reason": "userRateLimitExceeded"}]`), throttled, 0},
		{"RetryInfo", []sdk{googleAPI, googleCloud, googleBoth}, google(429, retryInfo), throttled, 1500 * time.Millisecond},
		{"a failed precondition", []sdk{googleAPI, googleCloud, azure, minIO}, reply(412, "{}"), conflict, 0},

		{"Azure's wait", []sdk{azure}, reply(503, "{}", "x-ms-retry-after-ms: 250"), throttled, 250 * time.Millisecond},
		{"a POST's body breaks", []sdk{azure}, reply(200, "{", "Content-Length: 100"), permanent, 0},

		{"a stale version", []sdk{kubernetes}, reply(409, kubernetesStatus(409, "Conflict")), conflict, 0},
		{"already exists", []sdk{kubernetes}, reply(409, kubernetesStatus(409, "AlreadyExists")), permanent, 0},
		{"a proxy's 429", []sdk{kubernetes}, reply(429, "later", "Content-Type: text/plain", "Retry-After: 2"), throttled, 2 * time.Second},

		{"a server's own text", []sdk{connectRPC}, reply(503, `{"code": "unavailable", "message": "record not found"}`), transient, 0},
		{"a proxy's 404", []sdk{connectRPC}, reply(404, "no", "Content-Type: text/plain"), permanent, 0},

		{"a bad code with a 200", []sdk{oauth}, reply(200, `{"error": "bad_verification_code"}`), permanent, 0},

		{"slow down", []sdk{minIO}, reply(503, "<Error><Code>SlowDownWrite</Code></Error>"), throttled, 0},
		{"nginx's 499", []sdk{minIO}, reply(499, ""), transient, 0},
		{"throttled with a 400", []sdk{awsV1}, reply(400, awsBody("Throttling")), throttled, 0},
		{"an expired token", []sdk{awsV1}, reply(400, awsBody("ExpiredToken")), transient, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			for _, c := range tc.sdks {
				assert.Equal(t, tc.wait, assertClass(t, tc.class, c.fail(t, tc.reply)))
			}
		})
	}
}

func TestOwnRetriesCount(t *testing.T) {
	for _, c := range []sdk{openAIWith(), claudeWith()} {
		s := serve(t, reply(500, errorObject(0), "retry-after-ms: 1"))
		var gaveUp *retry.Error
		require.ErrorAs(t, retry.Do(retrytest.Context(t), c(t, s.URL, s.Client()), nil), &gaveUp)
		assert.Equal(t, 3, gaveUp.Attempts)
		assert.Equal(t, 3, s.count())
	}
}

func TestAnthropicFailsMidStream(t *testing.T) {
	for errorType, want := range map[string]retry.Class{"overloaded_error": throttled, "api_error": transient, "billing_error": permanent} {
		event := fmt.Sprintf("event: error\ndata: {\"type\": \"error\", \"error\": {\"type\": %q}}\n\n", errorType)
		s := serve(t, reply(200, event, "Content-Type: text/event-stream"))
		stream := claudeMessages(s.URL, s.Client()).NewStreaming(t.Context(), claudeAsk)
		require.False(t, stream.Next())
		assertClass(t, want, stream.Err())
		assert.True(t, inDoubt(t, stream.Err()))
	}
}

func TestGitHubRateLimit(t *testing.T) {
	reset := strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10)
	s := serve(t, reply(403, "{}", "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: "+reset))
	call := gitHub(t, s.URL, s.Client())
	for range 2 {
		assert.InDelta(t, time.Hour, assertClass(t, throttled, call(t.Context())), float64(time.Minute))
	}
	assert.Equal(t, 1, s.count(), "go-github made up the second error")
}

func TestStripeV2(t *testing.T) {
	assertClass(t, throttled, new(stripe.RateLimitError))
	assertClass(t, conflict, &stripe.V2RawError{HTTPStatusCode: http.StatusConflict})
	assertClass(t, permanent, &stripe.V2RawError{HTTPStatusCode: http.StatusNotFound})
}

// silentCredential gives no token until the context ends.
type silentCredential struct{}

func (silentCredential) GetToken(ctx context.Context, _ policy.TokenRequestOptions) (azcore.AccessToken, error) {
	<-ctx.Done()
	return azcore.AccessToken{}, ctx.Err()
}

func TestAzureGetsNoToken(t *testing.T) {
	s := serve(t, hangUp)
	call := func(allowHTTP bool) operation {
		bearer := runtime.NewBearerTokenPolicy(silentCredential{}, nil, &policy.BearerTokenOptions{InsecureAllowCredentialWithHTTP: allowHTTP})
		return azureWith(noAzureRetries, bearer)(t, s.URL, s.Client())
	}
	assertClass(t, permanent, call(false)(t.Context()))
	impatient := retry.MustNew(retry.WithAttemptTimeout(time.Millisecond))
	require.ErrorIs(t, retry.Do(retrytest.Context(t), call(true), impatient), retry.ErrMaxAttempts)
}

func TestGaxOverGRPC(t *testing.T) {
	hinted, err := status.New(codes.ResourceExhausted, "no").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(time.Second)})
	require.NoError(t, err)
	assert.Equal(t, time.Second, assertClass(t, throttled, throughGax(hinted.Err())))
	assertClass(t, conflict, throughGax(status.Error(codes.Aborted, "no")))
	assertClass(t, permanent, throughGax(status.Error(codes.NotFound, "no")))
}

func TestConnect(t *testing.T) {
	detail, err := connect.NewErrorDetail(&errdetails.RetryInfo{RetryDelay: durationpb.New(time.Second)})
	require.NoError(t, err)
	hinted := connect.NewError(connect.CodeResourceExhausted, nil)
	hinted.AddDetail(detail)
	sends := func(err error) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { _ = connect.NewErrorWriter().Write(w, r, err) }
	}
	assert.Equal(t, time.Second, assertClass(t, throttled, connectRPC.fail(t, sends(hinted))))
	assertClass(t, conflict, connectRPC.fail(t, sends(connect.NewError(connect.CodeAborted, nil))))

	assert.True(t, retry.HadNoEffect(connectRPC.fail(t, sends(connect.NewError(connect.CodeInvalidArgument, io.EOF)))))
	undecodable := connectRPC.fail(t, reply(200, "{"))
	require.Equal(t, connect.CodeInvalidArgument, connect.CodeOf(undecodable))
	assert.False(t, retry.HadNoEffect(undecodable), "the handler has run")

	resetting := httptest.NewUnstartedServer(http.HandlerFunc(hangUp))
	resetting.EnableHTTP2 = true
	resetting.StartTLS()
	defer resetting.Close()
	err = connectRPC(t, resetting.URL, resetting.Client())(t.Context())
	require.Equal(t, connect.CodeInternal, connect.CodeOf(err))
	assertClass(t, transient, err)
}

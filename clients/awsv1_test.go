//nolint:staticcheck // the first AWS SDK is deprecated, and still in use
package clients

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go/aws"
	"github.com/aws/aws-sdk-go/aws/awserr"
	awsclient "github.com/aws/aws-sdk-go/aws/client"
	"github.com/aws/aws-sdk-go/aws/corehandlers"
	awscredentials "github.com/aws/aws-sdk-go/aws/credentials"
	"github.com/aws/aws-sdk-go/aws/defaults"
	"github.com/aws/aws-sdk-go/aws/request"
	"github.com/aws/aws-sdk-go/service/sts"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// An awsConfig stands in for a session, which would read the environment.
type awsConfig awsclient.Config

func (c awsConfig) ClientConfig(string, ...*aws.Config) awsclient.Config { return awsclient.Config(c) }

func stsClient(url string, hc *http.Client) *sts.STS {
	config := aws.NewConfig().WithRegion("test").WithHTTPClient(hc).WithMaxRetries(0).
		WithCredentials(awscredentials.NewStaticCredentials("test", "test", ""))
	handlers := defaults.Handlers()
	handlers.Validate.PushBackNamed(corehandlers.ValidateParametersHandler)
	return sts.New(awsConfig{Config: config, Handlers: handlers, Endpoint: url, SigningRegion: "test"})
}

var awsV1 sdk = func(_ testing.TB, url string, hc *http.Client) operation {
	client := stsClient(url, hc)
	return func(ctx context.Context) error { return errorOf(client.GetCallerIdentityWithContext(ctx, nil)) }
}

func awsBody(code string) string {
	return "<ErrorResponse><Error><Code>" + code + "</Code></Error></ErrorResponse>"
}

func TestCompareAWSV1(t *testing.T) {
	c, retryer := comparison{t: t}, awsclient.DefaultRetryer{NumMaxRetries: 1}
	for _, code := range append(awsCodes(), "RequestExpired", "ExpiredTokenException") {
		err := awsV1.fail(t, reply(400, awsBody(code)))
		r := &request.Request{Error: err, HTTPResponse: &http.Response{StatusCode: http.StatusBadRequest}}
		c.add(code, retryer.ShouldRetry(r) || r.IsErrorExpired(), err)
	}
	c.differs(reasons{"its successor retries them": "BandwidthLimitExceeded InvalidToken LimitExceededException SlowDown"}, nil)
}

func TestAWSV1Batch(t *testing.T) {
	assertClass(t, transient, awserr.NewBatchError("BatchedErrors", "no", []error{errors.New("flaky"), io.EOF}))
}

func TestAWSV1BeforeItSends(t *testing.T) {
	s := serve(t, hangUp)
	client := stsClient(s.URL, s.Client())
	assertClass(t, permanent, errorOf(client.AssumeRoleWithContext(t.Context(), new(sts.AssumeRoleInput))))

	impatient := retry.MustNew(retry.WithMaxAttempts(2), retry.WithAttemptTimeout(time.Nanosecond))
	err := retry.Do(retrytest.Context(t), func(ctx context.Context) error {
		<-ctx.Done()
		return errorOf(client.GetCallerIdentityWithContext(ctx, nil))
	}, impatient)
	require.ErrorContains(t, err, "RequestCanceled")
	require.ErrorIs(t, err, retry.ErrMaxAttempts)
}

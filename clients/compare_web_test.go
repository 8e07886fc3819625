package clients

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/googleapis/gax-go/v2"
	vault "github.com/hashicorp/vault/api"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/googleapi"
	googleoption "google.golang.org/api/option"
	"google.golang.org/api/storage/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestCompareAzure(t *testing.T) {
	c := comparison{t: t}
	c.addStatuses(azureWith(policy.RetryOptions{MaxRetries: 1, RetryDelay: -1}), azure, errorObject)
	c.differs(reasons{lostRace: "412", tooEarly: "425", unlistedStatus: unlisted5xx}, nil)
}

func TestCompareStainless(t *testing.T) {
	for own, off := range map[*sdk]sdk{
		new(openAIWith(openaioption.WithMaxRetries(1))):    openAI,
		new(claudeWith(anthropicoption.WithMaxRetries(1))): claude,
	} {
		c := comparison{t: t}
		c.addStatuses(*own, off, errorObject, "retry-after-ms: 0")
		c.differs(reasons{tooEarly: "425"}, reasons{lastingStatus: lasting5xx})
	}
}

// An upload is where Google's generated clients have a rule of their own.
func TestCompareGoogleAPI(t *testing.T) {
	upload := func(t testing.TB, url string, hc *http.Client) operation {
		service, err := storage.NewService(t.Context(), googleoption.WithEndpoint(url), googleoption.WithHTTPClient(hc))
		require.NoError(t, err)
		return func(ctx context.Context) error {
			return errorOf(service.Objects.Insert("bucket", new(storage.Object)).Media(strings.NewReader("x"), googleapi.ChunkSize(1)).
				WithRetry(&gax.Backoff{Initial: time.Nanosecond}, nil).Context(ctx).Do())
		}
	}
	c := comparison{t: t}
	c.addStatuses(upload, googleCloud, googleBody)
	c.differs(reasons{lostRace: "412", tooEarly: "425"}, reasons{lastingStatus: lasting5xx})
}

// gax has no list: each method is generated with its own. This is the one that
// Google's guidelines (AIP-194) give.
func TestCompareGax(t *testing.T) {
	c, retryer := comparison{t: t}, gax.OnCodes([]codes.Code{codes.Unavailable}, gax.Backoff{})
	for code := codes.Canceled; !strings.HasPrefix(code.String(), "Code("); code++ {
		err := gax.Invoke(t.Context(), func(context.Context, gax.CallSettings) error { return status.Error(code, "no") })
		_, theyRetry := retryer.Retry(err)
		c.add(code, theyRetry, err)
	}
	c.differs(reasons{lostRace: "Aborted", "it may be one attempt's deadline, and not the caller's": "DeadlineExceeded"}, nil)
}

func TestCompareVault(t *testing.T) {
	c := comparison{t: t}
	for code := 400; code < 600; code++ {
		s := serve(t, reply(code, `{"errors": ["no"]}`))
		resp, err := s.Client().Get(s.URL)
		require.NoError(t, err)
		theyRetry, _ := vault.DefaultRetryPolicy(t.Context(), resp, nil)
		c.add(code, theyRetry, (&vault.Response{Response: resp}).Error())
		s.Close()
	}
	c.differs(reasons{"the request timed out": "408", tooEarly: "425"}, reasons{lastingStatus: strings.TrimPrefix(lasting5xx, "501")})
}

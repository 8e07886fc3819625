package clients

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-github/v93/github"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

func retrying(s *server) *http.Client {
	return &http.Client{Transport: retryhttp.NewTransport(s.Client().Transport, retry.MustNew())}
}

// Each failure is a refusal, or follows a read.
func TestTransportDoesAsWellAsTheSDK(t *testing.T) {
	const soon = "retry-after-ms: 1" // or the SDK's own retries would sleep
	refusal := func(status int, header ...string) http.HandlerFunc {
		return reply(status, errorObject(0), append(header, soon)...)
	}
	generated := map[string]http.HandlerFunc{
		"429":           refusal(429),
		"425":           refusal(425),
		"409, do retry": refusal(409, "x-should-retry: true"),
		"400, do retry": refusal(400, "x-should-retry: true"),
	}
	for name, c := range map[string]struct {
		own, off sdk
		refusals map[string]http.HandlerFunc
	}{
		"openai":    {openAIWith(), openAI, generated},
		"anthropic": {claudeWith(), claude, generated},
		"github": {gitHub, gitHub, map[string]http.HandlerFunc{ // which has no retries of its own
			"primary limit":   reply(403, "{}", "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 20"),
			"secondary limit": reply(403, "{}", "Retry-After: 5"),
			"502 to a GET":    reply(502, "{}"),
		}},
	} {
		for fault, refusal := range c.refusals {
			t.Run(name+"/"+fault, func(t *testing.T) {
				for failures := 1; failures <= 3; failures++ {
					replies := append(slices.Repeat([]http.HandlerFunc{refusal}, failures), reply(200, "{}"))
					theirs, ours := serve(t, replies...), serve(t, replies...)
					own := c.own(t, theirs.URL, theirs.Client())(t.Context())
					err := c.off(t, ours.URL, retrying(ours))(retrytest.Context(t))
					assert.Equal(t, failures < 3, err == nil, "%d failures: %v", failures, err)
					assert.False(t, own == nil && err != nil, "only the SDK got past %d failures", failures)
					assert.LessOrEqual(t, ours.count(), 3)
				}
			})
		}
	}
}

func TestTransportHeedsDoNotRetry(t *testing.T) {
	for _, c := range []sdk{openAI, claude} {
		s := serve(t, reply(429, errorObject(0), "x-should-retry: false"))
		require.Error(t, retry.Do(retrytest.Context(t), c(t, s.URL, retrying(s)), nil))
		assert.Equal(t, 1, s.count())
	}
}

func TestTransportAndA500(t *testing.T) {
	for _, failure := range []http.HandlerFunc{reply(500, errorObject(0)), reply(500, errorObject(0), "x-should-retry: true")} {
		s := serve(t, failure, reply(200, "{}"))
		require.Error(t, openAI(t, s.URL, retrying(s))(retrytest.Context(t)), "a POST may have been applied")
		assert.Equal(t, 1, s.count())

		s = serve(t, failure, reply(200, "{}"))
		require.NoError(t, openAI(t, s.URL, retrying(s))(retryhttp.Idempotent(retrytest.Context(t))))
	}
}

func TestDoOverTheTransportAddsUp(t *testing.T) {
	for _, c := range []sdk{openAI, claude, gitHub} {
		s := serve(t, reply(429, errorObject(0)))
		require.ErrorIs(t, retry.Do(retrytest.Context(t), c(t, s.URL, retrying(s)), nil), retry.ErrMaxAttempts)
		assert.Equal(t, 3, s.count())
	}
}

func TestGitHubCommitsThenAnswers502(t *testing.T) {
	s := serve(t, reply(502, "{}"), reply(201, "{}"))
	client := githubClient(t, s.URL, retrying(s))
	err := retry.Do(retrytest.Context(t), func(ctx context.Context) error {
		_, _, err := client.Issues.Create(ctx, "owner", "repo", github.CreateIssueRequest{Title: "once"})
		return err
	}, nil)
	require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	assert.Equal(t, 1, s.count())
}

func TestPOSTWhoseTokenEndpointIsDown(t *testing.T) {
	token := reply(200, `{"access_token": "test", "token_type": "bearer"}`)
	for name, tc := range map[string]struct {
		replies       []http.HandlerFunc
		tokens, posts int
	}{
		"once":         {[]http.HandlerFunc{reply(503, "{}"), token}, 2, 1},
		"for good":     {[]http.HandlerFunc{reply(503, "{}")}, 3, 0},
		"wrong secret": {[]http.HandlerFunc{reply(401, `{"error": "invalid_client"}`)}, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			tokens, api := serve(t, tc.replies...), serve(t, reply(201, "{}"))
			source := credentials(tokens.URL).TokenSource(context.WithValue(t.Context(), oauth2.HTTPClient, tokens.Client()))
			authorize := retryhttp.WithPrepare(func(req *http.Request) error {
				token, err := source.Token()
				if err == nil {
					token.SetAuthHeader(req)
				}
				return err
			})
			client := &http.Client{Transport: retryhttp.NewTransport(api.Client().Transport, retry.MustNew(), authorize)}

			req, err := http.NewRequestWithContext(retrytest.Context(t), http.MethodPost, api.URL, strings.NewReader("one coffee"))
			require.NoError(t, err)
			resp, err := client.Do(req)
			if err == nil {
				resp.Body.Close()
			}
			assert.Equal(t, tc.posts == 1, err == nil, err)
			assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
			assert.Equal(t, tc.tokens, tokens.count())
			assert.Equal(t, tc.posts, api.count())
		})
	}
}

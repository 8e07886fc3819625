package clients

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/google/go-github/v93/github"
	"github.com/googleapis/gax-go/v2/apierror"
	"github.com/minio/minio-go/v7"
	miniocredentials "github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v85"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"google.golang.org/api/discovery/v1"
	"google.golang.org/api/googleapi"
	googleoption "google.golang.org/api/option"
	"google.golang.org/protobuf/types/known/emptypb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

// An sdk returns one call through a real client, which has its own retries off
// and knows nothing but url and a dummy key.
type sdk func(t testing.TB, url string, hc *http.Client) operation

// fail returns the error that the client makes of a reply.
func (c sdk) fail(t testing.TB, reply http.HandlerFunc) error {
	s := serve(t, reply)
	return c(t, s.URL, s.Client())(t.Context())
}

var (
	openAI    = openAIWith(openaioption.WithMaxRetries(0))
	claude    = claudeWith(anthropicoption.WithMaxRetries(0))
	claudeAsk = anthropic.MessageNewParams{Model: "test", MaxTokens: 1}
)

func openAIWith(opts ...openaioption.RequestOption) sdk {
	return func(_ testing.TB, url string, hc *http.Client) operation {
		// Unlike NewClient, a service reads nothing from the environment.
		chat := openai.NewChatCompletionService(append(opts,
			openaioption.WithBaseURL(url), openaioption.WithHTTPClient(hc), openaioption.WithAPIKey("test"))...)
		return func(ctx context.Context) error {
			return errorOf(chat.New(ctx, openai.ChatCompletionNewParams{Model: "test"}))
		}
	}
}

func claudeMessages(url string, hc *http.Client, opts ...anthropicoption.RequestOption) *anthropic.MessageService {
	client := anthropic.NewClient(append(opts, anthropicoption.WithoutEnvironmentDefaults(),
		anthropicoption.WithBaseURL(url), anthropicoption.WithHTTPClient(hc), anthropicoption.WithAPIKey("test"))...)
	return &client.Messages
}

func claudeWith(opts ...anthropicoption.RequestOption) sdk {
	return func(_ testing.TB, url string, hc *http.Client) operation {
		messages := claudeMessages(url, hc, opts...)
		return func(ctx context.Context) error { return errorOf(messages.New(ctx, claudeAsk)) }
	}
}

func githubClient(t testing.TB, url string, hc *http.Client) *github.Client {
	url += "/"
	client, err := github.NewClient(github.WithHTTPClient(hc), github.WithURLs(&url, &url))
	require.NoError(t, err)
	return client
}

var gitHub sdk = func(t testing.TB, url string, hc *http.Client) operation {
	client := githubClient(t, url, hc)
	return func(ctx context.Context) error {
		_, _, err := client.Issues.Get(ctx, "owner", "repo", 1)
		return err
	}
}

var stripeAPI sdk = func(_ testing.TB, url string, hc *http.Client) operation {
	client := stripe.NewClient("test", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL: &url, HTTPClient: hc, MaxNetworkRetries: new(int64), EnableTelemetry: new(bool),
		LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})))
	return func(ctx context.Context) error { return errorOf(client.V1Customers.Retrieve(ctx, "cus_1", nil)) }
}

// googleAPI is a generated client, whose googleapi.Error wraps an APIError of gax.
var googleAPI sdk = func(t testing.TB, url string, hc *http.Client) operation {
	service, err := discovery.NewService(t.Context(), googleoption.WithEndpoint(url), googleoption.WithHTTPClient(hc))
	require.NoError(t, err)
	return func(ctx context.Context) error { return errorOf(service.Apis.List().Context(ctx).Do()) }
}

// googleCloud does what the Cloud clients do over REST, which nests the two the other way.
var googleCloud sdk = func(_ testing.TB, url string, hc *http.Client) operation {
	return func(context.Context) error {
		resp, err := hc.Get(url)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return throughGax(googleapi.CheckResponse(resp))
	}
}

// googleBoth hands a generated client's error to gax, which then takes it for gRPC's.
var googleBoth sdk = func(t testing.TB, url string, hc *http.Client) operation {
	call := googleAPI(t, url, hc)
	return func(ctx context.Context) error { return throughGax(call(ctx)) }
}

func throughGax(err error) error {
	if wrapped, ok := apierror.FromError(err); ok {
		return wrapped
	}
	return err
}

var azure = azureWith(noAzureRetries)

var noAzureRetries = policy.RetryOptions{MaxRetries: -1}

func azureWith(retries policy.RetryOptions, policies ...policy.Policy) sdk {
	return func(t testing.TB, url string, hc *http.Client) operation {
		pipeline := runtime.NewPipeline("test", "v1.0.0", runtime.PipelineOptions{PerRetry: policies},
			&policy.ClientOptions{Transport: hc, Retry: retries})
		return func(ctx context.Context) error {
			req, err := runtime.NewRequest(ctx, http.MethodPost, url)
			require.NoError(t, err)
			resp, err := pipeline.Do(req)
			if err != nil || resp.StatusCode == http.StatusOK {
				return err
			}
			return runtime.NewResponseError(resp)
		}
	}
}

var kubernetes sdk = func(t testing.TB, url string, hc *http.Client) operation {
	scheme, version := k8sruntime.NewScheme(), schema.GroupVersion{Version: "v1"}
	metav1.AddToGroupVersion(scheme, version)
	client, err := rest.RESTClientForConfigAndClient(&rest.Config{Host: url, ContentConfig: rest.ContentConfig{
		GroupVersion: &version, NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}}, hc)
	require.NoError(t, err)
	return func(ctx context.Context) error { return client.Get().Resource("pods").MaxRetries(0).Do(ctx).Error() }
}

var connectRPC sdk = func(_ testing.TB, url string, hc *http.Client) operation {
	client := connect.NewClient[emptypb.Empty, emptypb.Empty](hc, url+"/test.Service/Call", connect.WithProtoJSON())
	return func(ctx context.Context) error {
		return errorOf(client.CallUnary(ctx, connect.NewRequest(new(emptypb.Empty))))
	}
}

func credentials(tokenURL string) *clientcredentials.Config {
	return &clientcredentials.Config{ClientID: "test", ClientSecret: "test", TokenURL: tokenURL, AuthStyle: oauth2.AuthStyleInHeader}
}

var oauth sdk = func(_ testing.TB, url string, hc *http.Client) operation {
	return func(ctx context.Context) error {
		return errorOf(credentials(url).Token(context.WithValue(ctx, oauth2.HTTPClient, hc)))
	}
}

var minIO sdk = func(t testing.TB, url string, hc *http.Client) operation {
	client, err := minio.New(strings.TrimPrefix(url, "http://"), &minio.Options{
		Creds: miniocredentials.NewStaticV4("test", "test", ""), Region: "test", Transport: hc.Transport, MaxRetries: 1,
	})
	require.NoError(t, err)
	return func(ctx context.Context) error { return errorOf(client.ListBuckets(ctx)) }
}

// webClients have the body that each one's service sends with a status.
var webClients = []struct {
	name string
	sdk
	body func(status int) string
}{
	{"openai", openAI, errorObject},
	{"anthropic", claude, errorObject},
	{"github", gitHub, errorObject},
	{"stripe", stripeAPI, errorObject},
	{"googleapi", googleAPI, googleBody},
	{"gax", googleCloud, googleBody},
	{"gax over googleapi", googleBoth, googleBody},
	{"azcore", azure, errorObject},
	{"kubernetes", kubernetes, func(status int) string { return kubernetesStatus(status, "") }},
	{"connect", connectRPC, connectBody},
	{"oauth2", oauth, func(int) string { return `{"error": "invalid_client"}` }},
	{"minio", minIO, func(int) string { return "<Error><Code>Test</Code></Error>" }},
	{"aws", awsV2, func(int) string { return dynamoBody("Test") }},
	{"aws v1", awsV1, func(int) string { return awsBody("Test") }},
}

func errorObject(int) string { return `{"error": {"message": "no"}}` }

func googleBody(status int) string {
	return fmt.Sprintf(`{"error": {"code": %d, "message": "no"}}`, status)
}

func kubernetesStatus(status int, reason string) string {
	var seconds int // an API server puts its Retry-After here too
	if status == http.StatusTooManyRequests {
		seconds = 4
	}
	return fmt.Sprintf(`{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "reason": %q,
		"details": {"retryAfterSeconds": %d}}`, status, reason, seconds)
}

func connectBody(status int) string {
	code := map[int]string{400: "invalid_argument", 401: "unauthenticated", 404: "not_found", 429: "resource_exhausted", 501: "internal"}[status]
	if code == "" {
		code = "unavailable"
	}
	return fmt.Sprintf(`{"code": %q, "message": "no"}`, code)
}

package clients

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
	"github.com/google/go-github/v93/github"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// failingOnce returns a server that answers status, and from then on body.
func failingOnce(status int, body string) *httptest.Server {
	var failed atomic.Bool
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failed.Swap(true) {
			reply(http.StatusOK, body)(w, r)
		} else {
			reply(status, "{}")(w, r)
		}
	}))
}

func Example_transport() {
	server := failingOnce(http.StatusBadGateway, `{"id": "msg_1"}`)
	defer server.Close()
	ctx, params := context.Background(), claudeAsk

	client := anthropic.NewClient(
		option.WithoutEnvironmentDefaults(), option.WithBaseURL(server.URL), option.WithAPIKey("test"),
		// Its requests are POSTs, but a repeat costs only tokens.
		option.WithHTTPClient(retryhttp.NewClient(nil, retryhttp.WithIdempotent())),
		option.WithMaxRetries(0), // the transport does the retrying
	)
	message, err := client.Messages.New(ctx, params)

	fmt.Println(message.ID, err)
	// Output: msg_1 <nil>
}

func Example_do() {
	server := failingOnce(http.StatusBadGateway, `{"title": "It is slow"}`)
	defer server.Close()
	ctx, url := context.Background(), server.URL+"/"
	client, err := github.NewClient(github.WithURLs(&url, &url))
	if err != nil {
		panic(err)
	}

	issue, err := retry.DoValue(ctx, func(ctx context.Context) (*github.Issue, error) {
		issue, _, err := client.Issues.Get(ctx, "owner", "repo", 1)
		return issue, err
	}, nil)

	fmt.Println(issue.GetTitle(), err)
	// Output: It is slow <nil>
}

func Example_stream() {
	const text, failure = "event: content_block_delta\ndata: {\"delta\": {\"text\": \"ab\"}}\n\n",
		"event: error\ndata: {\"error\": {\"type\": \"api_error\"}}\n\n"
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		events := text + failure
		if requests.Add(1) == 1 {
			events = failure
		}
		reply(http.StatusOK, events, "Content-Type: text/event-stream")(w, r)
	}))
	defer server.Close()
	ctx, params := context.Background(), claudeAsk
	messages := claudeMessages(server.URL, server.Client(), option.WithMaxRetries(0))

	err := retry.Do(ctx, func(ctx context.Context) error {
		stream, shown := messages.NewStreaming(ctx, params), false
		defer stream.Close()
		for stream.Next() {
			if text := stream.Current().Delta.Text; text != "" {
				fmt.Print(text)
				shown = true
			}
		}
		if shown {
			return retry.Permanent(stream.Err()) // nil if the stream is whole
		}
		return stream.Err()
	}, nil)

	fmt.Println("\nfailed:", err != nil, "requests:", requests.Load())
	// Output:
	// ab
	// failed: true requests: 2
}

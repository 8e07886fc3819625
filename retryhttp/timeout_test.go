package retryhttp_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// http.Client reduces an error to its text when its Timeout fires.
func TestClientTimeoutDoesNotGetAWriteRepeated(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer server.Close()
	client := &http.Client{Transport: retryhttp.NewTransport(server.Client().Transport, nil), Timeout: 500 * time.Millisecond}

	posts := 0
	err := retry.Do(t.Context(), func(context.Context) error {
		posts++
		_, err := client.Post(server.URL, "text/plain", strings.NewReader("one coffee"))
		return err
	}, nil)
	require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	assert.Equal(t, 1, posts)
}

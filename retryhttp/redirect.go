package retryhttp

import (
	"net/http"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// moved reports whether a status sends the same request elsewhere, and so says
// that it was not carried out here.
func moved(status int) bool {
	return status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
}

// afterRedirect returns the error for req, which failed with err. If a server
// carried out a write, or may have, and then redirected to req, the caller made
// one call and not two, and must not take err for a sign that the write failed.
func afterRedirect(req *http.Request, safetyOf func(*http.Request) adapter.Safety, err error) error {
	for resp := req.Response; resp != nil && resp.Request != nil; resp = resp.Request.Response {
		write := callOf(resp.Request)
		switch write.Safety = safetyOf(resp.Request); {
		case write.Safety == adapter.ReadOnly:
		case !moved(resp.StatusCode):
			return judge(req.Context(), write, adapter.Outcome{Err: err, Effect: adapter.Applied})
		case verdictOf(resp).unknown:
			if classOf(err) == retry.ClassPermanent {
				write.Safety = adapter.Keyed // a rejection after an unknown outcome, which no one loop has seen
			}
			return judge(req.Context(), write, adapter.Outcome{Err: err})
		}
	}
	return err
}

// redirectedAway reports whether any redirect on the way to req has changed the
// host or left HTTPS.
func redirectedAway(req *http.Request) bool {
	for req.Response != nil {
		from := req.Response.Request
		if from == nil || from.URL == nil || !strings.EqualFold(from.URL.Host, req.URL.Host) ||
			from.URL.Scheme == "https" && req.URL.Scheme != "https" {
			return true
		}
		req = from
	}
	return false
}

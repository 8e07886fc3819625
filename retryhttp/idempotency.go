package retryhttp

import (
	"crypto/rand"
	"maps"
	"net/http"
	"strings"
)

const headerKey = "Idempotency-Key"

// A safety says who may repeat a request.
type safety uint8

const (
	readOnly     safety = iota // anyone: it changes nothing
	idempotent                 // anyone: it changes nothing the second time
	keyedHere                  // only this transport, which holds its generated key
	unrepeatable               // nobody, unless it had no effect
)

func safetyOf(req *http.Request, o overrides) safety {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		return readOnly
	case http.MethodPut, http.MethodDelete:
		return idempotent
	}
	if _, keyed := findKey(req.Header); keyed || o.idempotent {
		return idempotent
	}
	return unrepeatable
}

// findKey reports whether h has a key header, and whether that makes a request
// idempotent. A blank key does not. A header with no values does: that is how
// net/http lets a caller say so without sending a key.
func findKey(h http.Header) (present, keyed bool) {
	for name, values := range h {
		if isKeyHeader(name, values) {
			present = true
			keyed = keyed || len(values) == 0 || !blank(values[0])
		}
	}
	return present, keyed
}

// sentKey reports whether the server sees a key in h.
func sentKey(h http.Header) bool {
	for name, values := range h {
		if isKeyHeader(name, values) && len(values) > 0 && !blank(values[0]) {
			return true
		}
	}
	return false
}

func blank(key string) bool { return strings.Trim(key, " \t\"") == "" }

func isKeyHeader(name string, _ []string) bool {
	return strings.EqualFold(name, headerKey) || strings.EqualFold(name, "X-"+headerKey)
}

// withoutKeys returns a copy of req with no key header.
func withoutKeys(req *http.Request) *http.Request {
	req = withOwnHeader(req.Context(), req)
	maps.DeleteFunc(req.Header, isKeyHeader)
	return req
}

// newKey returns a random key as a quoted string, the header's form.
func newKey() string { return `"` + rand.Text() + `"` }

// followsWrite reports whether req follows the redirect with which a server
// answered a write that it had carried out. However harmless req is, a retry
// from further up would begin again with that write.
func followsWrite(req *http.Request) bool {
	for resp := req.Response; resp != nil && resp.Request != nil; resp = resp.Request.Response {
		moved := resp.StatusCode == http.StatusTemporaryRedirect || resp.StatusCode == http.StatusPermanentRedirect
		if !moved && isUnrepeatable(resp.Request) {
			return true
		}
	}
	return false
}

func isUnrepeatable(req *http.Request) bool {
	return safetyOf(req, overridesOf(req.Context())) == unrepeatable
}

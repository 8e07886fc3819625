package retryhttp

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/retry/retry/adapter"
)

const headerKey = "Idempotency-Key"

// callOf tells the retry loop about req.
func callOf(req *http.Request) adapter.Call {
	c := adapter.Call{Verb: cmp.Or(req.Method, http.MethodGet), Safety: safetyOf(req), Leaf: true, Outlives: true}
	if req.URL != nil {
		c.Target, c.Host = req.URL.Host, req.URL.Host
	}
	return c
}

// safetyOf returns what req itself and its context say.
func safetyOf(req *http.Request) adapter.Safety {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		return adapter.ReadOnly
	}
	declared := overridesOf(req.Context()).declared
	switch _, keyed := findKey(req.Header); {
	case declared != adapter.Unsafe:
		return declared
	case !keyed && req.Method != http.MethodPut && req.Method != http.MethodDelete:
		return adapter.Unsafe
	case conditional(req.Header):
		return adapter.Keyed // a new call would read the resource again, and build on its own write
	}
	return adapter.Idempotent
}

// conditional reports whether h holds a precondition for a write.
func conditional(h http.Header) bool {
	for name := range h {
		switch http.CanonicalHeaderKey(name) {
		case "If-Match", "If-None-Match", "If-Unmodified-Since":
			return true
		}
	}
	return false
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

// newKey returns a random UUID. The header's draft asks for quotes around it, but
// servers that check a key's form want none, and the others do not mind.
func newKey() string {
	var b [16]byte
	_, _ = rand.Read(b[:])                      // which never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80 // version 4 of RFC 9562
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// Package retryhttp retries HTTP requests, where that is safe.
//
//	client := retryhttp.NewClient(nil)
//	resp, err := client.Get(url)
//
// [NewTransport] goes under any [http.Client] and over any [http.RoundTripper].
// It retries broken connections and the statuses 408, 425, 429, 500, 502, 503,
// 504 and 529, as a [retry.Policy] allows and no sooner than the server asks.
// Each host has a retry budget of its own.
//
// # Writes are not repeated
//
// A request is idempotent by its method, by an Idempotency-Key header, or by
// the caller's word ([Idempotent]). Any other request is sent again only if it
// provably never arrived, or the server refused it with 408, 425 or 429. If it
// may have taken effect, the failure matches [retry.ErrOutcomeUnknown].
//
// # A response is a response
//
// When the retries end on a response, the caller gets it whole and with a nil
// error, as from a plain client. [CheckResponse] turns it into an error that
// says how many attempts were made and why they ended.
//
// # Bodies are not copied
//
// A request body is replayed through [http.Request.GetBody]. A request without
// one is sent once, unless [WithBodyBuffer] is given.
//
// # Attempts add up across services
//
// A server wrapped in [Handler] tells its callers what it has spent further
// down, so three services in a row over a dead one make 3 calls and not 27.
package retryhttp

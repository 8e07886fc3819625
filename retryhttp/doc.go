// Package retryhttp retries HTTP requests, where that is safe.
//
//	client := retryhttp.NewClient(nil)
//	resp, err := client.Get(url)
//
// [NewTransport] goes under any [http.Client] and over any [http.RoundTripper].
// It retries broken connections, timeouts, throttling and passing server
// failures, as a [retry.Policy] allows and as the server advises. Each host has
// a retry budget of its own. A connection that is dead or misdirected is left.
//
// # Writes are not repeated
//
// A request is idempotent by its method, by an Idempotency-Key header, or by
// the caller's word ([Idempotent], [ReadOnly]). Any other request is sent again
// only if it provably never arrived, or the server turned it away for now. Nor
// does a [retry.Do] run again once such a request has been made under its context.
// If a write of either kind may have taken effect, its failure matches
// [retry.ErrOutcomeUnknown].
//
// # A response is a response
//
// When the retries end on a response, the caller gets it whole and with a nil
// error, as from a plain client. [CheckResponse] turns it into an error that
// says how many attempts were made and why they ended. The exception is a 412
// or 409 to a conditional write that an earlier attempt may have applied, which
// is an error, so that the caller does not apply it again.
//
// # Transfers are finished
//
// A download that breaks is resumed within the body's Read, if the response has
// a strong validator. A request body is sent again if it has GetBody or Seek, or
// has not been read. No body is copied into memory, unless [WithBodyBuffer] or
// [WithResponseBuffer] is given.
//
// # Attempts add up across services
//
// A server wrapped in [Handler] tells its callers what it has spent further
// down, so three services in a row over a dead one make 3 calls and not 27.
package retryhttp

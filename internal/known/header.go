package known

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// Advice is what the header of an HTTP response says about trying again.
type Advice struct {
	// Wait is how long the server asked to be left alone, or 0.
	Wait time.Duration
	// Retry and Stop are its word on whether to send the request again. At most
	// one is set.
	Retry, Stop bool
	// Limited says that the server named a limit that had run out, even if it has
	// been reset since.
	Limited bool
}

// ReadAdvice reads the http.Header of a response that arrived at now. A value
// that is malformed or in the past asks for no wait, and one too large saturates.
//
// The parameter is a plain map so that a program without net/http need not link it.
func ReadAdvice(status int, h map[string][]string, now time.Time) Advice {
	r := response{h, now}
	var a Advice
	switch r.first("X-Should-Retry", "Stripe-Should-Retry") {
	case "true":
		a.Retry = true
	case "false":
		a.Stop = true
	}
	var asked bool
	if a.Wait, asked = r.retryAfter(); !asked && (status == 429 || status == 403) {
		a.Wait, a.Limited = r.limitReset(status)
	}
	a.Limited = a.Limited || awsThrottle(r.header) || status == 503 && r.first("X-Envoy-Overloaded") != ""
	return a
}

// A response is a header, with canonical keys, and the time of its arrival.
type response struct {
	header
	arrived time.Time
}

type header map[string][]string

// first returns the value of the first of the keys that has one.
func (h header) first(keys ...string) string {
	for _, key := range keys {
		if values := h[key]; len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

func (r response) retryAfter() (time.Duration, bool) {
	if d, ok := parseAmount(r.first("Retry-After-Ms", "X-Ms-Retry-After-Ms", "X-Amz-Retry-After"), time.Millisecond); ok {
		return d, true
	}
	value := r.first("Retry-After")
	if d, ok := parseAmount(value, time.Second); ok {
		return d, true
	}
	if t, ok := parseDate(value); ok {
		return r.until(t), true
	}
	return 0, false
}

// until returns the wait for a time on the server's clock, which may differ from this one.
func (r response) until(t time.Time) time.Duration {
	now, ok := parseDate(r.first("Date"))
	if !ok {
		now = r.arrived
	}
	return max(0, t.Sub(now))
}

// rateLimits are the headers that say what is left of a limit and when it is reset.
var rateLimits = [...]struct{ remaining, reset string }{
	{"X-Ratelimit-Remaining", "X-Ratelimit-Reset"},
	{"X-Rate-Limit-Remaining", "X-Rate-Limit-Reset"},
	{"Ratelimit-Remaining", "Ratelimit-Reset"},
	{"X-Ratelimit-Remaining-Requests", "X-Ratelimit-Reset-Requests"}, // OpenAI
	{"X-Ratelimit-Remaining-Tokens", "X-Ratelimit-Reset-Tokens"},
	{"Anthropic-Ratelimit-Requests-Remaining", "Anthropic-Ratelimit-Requests-Reset"},
	{"Anthropic-Ratelimit-Tokens-Remaining", "Anthropic-Ratelimit-Tokens-Reset"},
	{"Anthropic-Ratelimit-Input-Tokens-Remaining", "Anthropic-Ratelimit-Input-Tokens-Reset"},
	{"Anthropic-Ratelimit-Output-Tokens-Remaining", "Anthropic-Ratelimit-Output-Tokens-Reset"},
}

// limitReset returns the wait for the last of the limits that have run out.
// Servers describe their limits on every response, so one counts only if none
// of it remains, or if a 429 does not say how much does.
func (r response) limitReset(status int) (wait time.Duration, limited bool) {
	consider := func(remaining, reset string) {
		if reset != "" && (remaining == "0" || remaining == "" && status == 429) {
			wait, limited = max(wait, r.parseReset(reset)), true
		}
	}
	for _, limit := range rateLimits {
		consider(r.first(limit.remaining), r.first(limit.reset))
	}
	// The IETF drafts have `"day";r=0;t=30, "hour";r=5;t=9`, and before
	// that `limit=10, remaining=0, reset=30`.
	for _, field := range r.header["Ratelimit"] {
		consider(parameter(field, ",", "remaining="), parameter(field, ",", "reset="))
		for item := range strings.SplitSeq(field, ",") {
			consider(parameter(item, ";", "r="), parameter(item, ";", "t="))
		}
	}
	return wait, limited
}

func parameter(list, separator, prefix string) string {
	for item := range strings.SplitSeq(list, separator) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(item), prefix); ok {
			return value
		}
	}
	return ""
}

// parseReset reads the time at which a limit is reset. Services disagree on its
// form even under one header, but no value can be taken for two of them.
func (r response) parseReset(value string) time.Duration {
	const longestWindow = 3 * 365 * 24 * time.Hour
	if d, ok := parseAmount(value, time.Second); ok {
		if d <= longestWindow {
			return d
		}
		if d == math.MaxInt64 { // past the year 2262 in seconds, so a Unix time in milliseconds
			d, _ = parseAmount(value, time.Millisecond)
		}
		return r.until(time.Unix(0, int64(d)))
	}
	if t, ok := parseDate(value); ok {
		return r.until(t)
	}
	d, _ := time.ParseDuration(value)
	return max(0, d)
}

// dateLayouts has the three forms of an HTTP date, and those that servers send by mistake.
var dateLayouts = [...]string{
	"Mon, 2 Jan 2006 15:04:05 -0700", // before the next, which would take +0000 for the name of a zone
	"Mon, 2 Jan 2006 15:04:05 MST", "Monday, 2-Jan-06 15:04:05 MST", time.ANSIC, time.RFC3339,
}

func parseDate(s string) (time.Time, bool) {
	if s == "" {
		return time.Time{}, false
	}
	for _, layout := range dateLayouts {
		// A zone such as CST names no one offset, and Go would take it for UTC.
		if t, err := time.ParseInLocation(layout, s, time.UTC); err == nil {
			zone, _ := t.Zone()
			return t, zone == "GMT" || zone == "UTC" || zone == ""
		}
	}
	return time.Time{}, false
}

// parseAmount reads a decimal number of units, and saturates.
func parseAmount(s string, unit time.Duration) (time.Duration, bool) {
	if whole, fraction, dotted := strings.Cut(s, "."); !digits(whole) || dotted && !digits(fraction) {
		return 0, false
	}
	n, _ := strconv.ParseFloat(s, 64) // it can only overflow, which gives +Inf
	if ns := math.Round(n * float64(unit)); ns < math.MaxInt64 {
		return time.Duration(ns), true
	}
	return math.MaxInt64, true
}

func digits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

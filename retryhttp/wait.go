package retryhttp

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// serverWait returns the wait that a response's header asks for, or 0. A value
// that is malformed or in the past asks for none.
func serverWait(h http.Header, now time.Time) time.Duration {
	if d, ok := parseAmount(h.Get("Retry-After-Ms"), time.Millisecond); ok {
		return d
	}
	value := h.Get("Retry-After")
	if d, ok := parseAmount(value, time.Second); ok || value == "" {
		return d
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The date is on the server's clock, which may differ from this one.
	if sent, err := http.ParseTime(h.Get("Date")); err == nil {
		now = sent
	}
	return max(0, until.Sub(now))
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

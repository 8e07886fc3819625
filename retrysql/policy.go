package retrysql

import (
	"reflect"
	"time"

	"github.com/retry/retry"
)

// Conflicts are routine and each round has only one winner, so a transaction
// needs more attempts than a call does.
var (
	defaultLimits = []retry.Option{retry.WithMaxAttempts(20), retry.WithMaxElapsed(30 * time.Second)}
	defaults      = retry.MustNew(defaultLimits...)
)

// NewPolicy is [retry.New] with limits that suit transactions: 20 attempts, none
// begun later than 30 s into the call. Make one policy for each database and
// share it, so that its calls have a budget in common and know how many rivals
// they have in a conflict.
//
// The two limits apply only if opts set none: with [retry.WithMaxElapsed] alone
// time is the only cap, with [retry.WithMaxAttempts] alone the count is, and a
// schedule from [retry.FromBackOff] says itself when to stop.
func NewPolicy(opts ...retry.Option) (*retry.Policy, error) {
	p, err := retry.New(opts...)
	if err != nil || hasLimit(p) {
		return p, err
	}
	return p.With(defaultLimits...)
}

// hasLimit reports whether an option has said when p's calls end. Policy keeps
// that to itself, and options cannot be told apart.
func hasLimit(p *retry.Policy) bool {
	v := reflect.ValueOf(p).Elem()
	return !v.FieldByName("maxAttempts").IsZero() || !v.FieldByName("maxElapsed").IsZero() ||
		!v.FieldByName("backoff").FieldByName("source").IsZero()
}

package adapter

import (
	"time"

	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/writes"
)

// A Call is what an adapter knows before its first attempt.
type Call struct {
	// Verb and Target name the call where an error says that it was not safe to
	// repeat, as "POST" and "example.com" do. They must be safe to log.
	Verb, Target string
	// Host names the dependency in events and in retry.Budget.Hosts, if a client has several.
	Host   string
	Safety Safety
	// Leaf says that an attempt runs no operation of the user's. It then gets no
	// context of its own to hear from calls within it, which saves an allocation.
	Leaf bool
	// Outlives says that the result goes on using the attempt's context, as a
	// response body does. The adapter then applies the timeout with [Attempt.Start].
	Outlives bool
}

// Terms say how a policy treats a call. retry.Policy.Terms returns them.
type Terms struct {
	// Safety is the call's, unless WithAtMostOnce or WithIdempotent overrules it.
	Safety Safety
	// Timeout is the attempt timeout, or 0.
	Timeout time.Duration
	// Wrote says that an attempt under the policy has succeeded with [Applied].
	Wrote bool
}

// A Safety says who may repeat a call that may have taken effect.
type Safety = writes.Safety

// The degrees of safety.
const (
	Unsafe     Safety = writes.Unsafe     // nobody
	Keyed      Safety = writes.Keyed      // only this call, which holds a key or a precondition that a new call would not
	Idempotent Safety = writes.Idempotent // anyone: it changes nothing the second time
	ReadOnly   Safety = writes.ReadOnly   // anyone: it changes nothing
)

// An Attempt is what the loop tells an adapter about the attempt to make.
type Attempt struct {
	// Number counts this call's own attempts, from 1.
	Number int
	// Safety is that of the call's [Terms].
	Safety Safety
	// Timeout is the policy's attempt timeout, or 0.
	Timeout time.Duration
	// Last says that the policy allows none after this one.
	Last bool
}

// An Outcome is how an attempt ended. The zero Outcome is a success. An Outcome
// with only Err set is the cautious account of a failure: it may have taken
// effect, and the policy's classifiers judge the error.
type Outcome struct {
	// Err is the error as the caller is to see it, or nil.
	Err error
	// Effect is what the attempt did. None needs positive evidence: no connection
	// was handed to the request, or the server's reply is a refusal by its own docs.
	// A permanent error alone is none, and nor is a hook that did not fire.
	Effect Effect
	// Class, a retry.Class, overrules all markers and classifiers if it is set.
	Class known.Class
	// Default, a retry.Class, takes the place of retry.Classify if it is set.
	// Markers, the user's classifiers and the end of the context overrule it.
	Default known.Class
	// Final says that this call must not try again, though one around it may:
	// the caller gets Err without the loop's having given up on it.
	Final bool
	// Stop, if not nil, is why no further attempt can be made, as when a body
	// cannot be read again. It is the Reason if the loop would have made one.
	Stop error
	// Wait is how long the server asked to be left alone.
	Wait time.Duration
	// Below is what the server says that it has spent further down.
	Below Report
}

// An Effect is what an attempt did at the dependency.
type Effect uint8

// The effects.
const (
	Perhaps Effect = iota // there is no telling; with a nil error, the same as Applied
	None                  // it changed nothing
	Applied               // it took effect, whatever went wrong afterwards
)

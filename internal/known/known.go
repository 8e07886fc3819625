// Package known recognises the errors of the standard library and of common
// drivers and clients, none of which it imports.
package known

import "time"

// A Fact is what an error says about itself.
type Fact struct {
	// Wait is how long the server asked to be left alone.
	Wait time.Duration
	// Attempts is how many attempts a client's own retrier made.
	Attempts int
	Class    Class
	Sign     Sign
	// Refused is set when a client's own retry budget was empty.
	Refused bool
	// Interrupted is set on a permanent error that a driver also returns when
	// its context ends, in which case it is no answer from the server.
	Interrupted bool
	// Doubtful is set if any part of the error is no refusal, so that the
	// operation may have taken effect however permanent the error is.
	Doubtful bool
	// Unresolved is set on a permanent error for a name that does not resolve.
	Unresolved bool

	rank  rank
	notes notes
	_     int64 // 32 bytes are copied faster than 24, which take two moves that overlap
}

// A rank says how telling an error is. The lowest in a tree gives its class.
type rank uint8

const (
	precise    rank = iota // a type or a code that has one meaning
	byStatus               // an HTTP status, within which a service's own code says more
	byName                 // a sentinel, or the text of an error that wraps nothing
	vague                  // as a failed dial is, when it wraps a bad certificate
	incidental             // text that was put around another error
)

// notes say how a fact bears on the rest of the tree.
type notes uint8

const (
	oneRoute       notes = 1 << iota // it rules out one way to the server, not those joined with it
	history                          // it wraps the errors of successive attempts
	rpcStatus                        // as in gRPC, a status within it does not count
	outcomeUnknown                   // it is a client's own word for ErrOutcomeUnknown
)

var (
	permanent   = Fact{Class: Permanent}
	transient   = Fact{Class: Transient, Doubtful: true}
	doubtful    = Fact{Class: Permanent, Doubtful: true}
	throttled   = Fact{Class: Throttled}
	overloaded  = Fact{Class: Throttled, Doubtful: true}
	conflict    = Fact{Class: Conflict}
	unavailable = Fact{Class: Transient} // a refusal for now
	unreachable = Fact{Class: Permanent, notes: oneRoute}
	broken      = Fact{Class: Transient, Sign: Broken, Doubtful: true, rank: vague}
	badConn     = Fact{Class: Transient, Sign: Disconnected, Doubtful: true, rank: vague}
	interrupted = Fact{Class: Permanent, Interrupted: true, Doubtful: true, rank: vague}
)

// atBest returns f with a rank no better than r.
func (f Fact) atBest(r rank) Fact {
	if f.Class != Unknown {
		f.rank = max(f.rank, r)
	}
	return f
}

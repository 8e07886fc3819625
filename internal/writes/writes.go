// Package writes holds the rule on writes: from the evidence about a failed
// attempt, what has happened and who may make the call again.
package writes

// A Safety says who may repeat a call that may have taken effect. Users know it
// as adapter.Safety.
type Safety uint8

// The degrees of safety.
const (
	Unsafe Safety = iota
	Keyed
	Idempotent
	ReadOnly
)

// An Override is what a policy says of all its calls.
type Override uint8

// The overrides.
const (
	AsDeclared Override = iota
	AtMostOnce
	AllIdempotent
)

// Apply returns the safety of a call under o. A read stays a read.
func (o Override) Apply(declared Safety) Safety {
	switch {
	case declared == ReadOnly, o == AsDeclared:
		return declared
	case o == AtMostOnce:
		return Unsafe
	}
	return Idempotent
}

// An Effect is what became of some writes. That of several is the greatest.
type Effect uint8

// The effects.
const (
	None    Effect = iota // no write was tried
	Refused               // there is proof that none took effect
	Applied               // some took effect, and the fate of all is known
	Unknown               // some may have taken effect
)

// Evidence is all that bears on a failed attempt.
type Evidence struct {
	Safety   Safety // as declared
	Override Override

	Own     Effect // of the attempt itself, were it a write
	Earlier Effect // of the attempts before it, and all that they called
	// Safe and Unsafe are the effects of the writes within the attempt, by whether
	// a new call could repeat them.
	Safe, Unsafe Effect

	Halted   bool // a layer below has said that it must not be repeated
	Rejected bool // the error is permanent
	Marked   bool // the operation itself has marked the error for a retry
}

// A Ruling is what the evidence comes to.
type Ruling struct {
	Effect Effect // of the whole call so far
	Retry  bool   // this call may make another attempt
	Repeat bool   // a layer above, a queue or another service may make the call again
}

// Decide is the rule.
func Decide(e Evidence) Ruling {
	safety, own := e.Override.Apply(e.Safety), e.Own
	if safety == ReadOnly {
		own = None
	}
	r := Ruling{Effect: max(own, e.Earlier, e.Safe, e.Unsafe)}
	if e.Halted && r.Effect < Applied {
		r.Effect = Unknown
	}
	unsafeWithin := e.Halted || e.Unsafe == Unknown || e.Unsafe == Applied && !e.Marked

	switch {
	case safety == Unsafe && own >= Applied:
	case unsafeWithin && e.Override != AllIdempotent:
	case e.Rejected && e.Earlier >= Applied: // as a second DELETE is, because the first did its work
	case safety == Keyed && r.Effect >= Applied: // a new call would have a new key
		r.Retry = true
	case e.Override == AtMostOnce && e.Own >= Applied: // a read, which the policy still sends only once
		r.Repeat = true
	default:
		r.Retry, r.Repeat = true, true
	}
	return r
}

package retry

import (
	"cmp"
	"time"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/budget"
	"github.com/retry/retry/internal/known"
)

// A Class says whether and how an error is retried. Its String method returns
// its name in lower case, such as "transient".
type Class = known.Class

// The classes. All but the first have a marker of the same name.
const (
	ClassUnknown   Class = known.Unknown   // no opinion
	ClassPermanent Class = known.Permanent // never retry
	ClassTransient Class = known.Transient // back off and retry
	ClassThrottled Class = known.Throttled // the server said to slow down
	ClassConflict  Class = known.Conflict  // a race was lost; the server is healthy
	ClassPending   Class = known.Pending   // a healthy "not yet"
)

// Permanent marks err as one that no retry can cure.
//
// Like every marker, it returns nil for nil, leaves the text of err alone, and
// may be wrapped further. Of several markers the outermost counts; of markers
// joined side by side, the most cautious.
func Permanent(err error) error { return mark(err, known.Marker{Class: ClassPermanent}) }

// Transient marks err as one to retry after backing off.
//
// Like each marker that asks for a retry, it is the operation's word that it
// may be run again even though it has made a write. It does not overrule a
// write whose outcome is unknown.
func Transient(err error) error { return mark(err, known.Marker{Class: ClassTransient}) }

// Throttled marks err as the server's request to slow down. The next attempt
// comes no sooner than after, which is 0 if the server named no time.
func Throttled(err error, after time.Duration) error {
	return mark(err, known.Marker{Class: ClassThrottled, Wait: max(after, 0)})
}

// Conflict marks err as a race that was lost on a healthy server. The retry
// costs no budget for as long as some call wins, and under the default schedule
// its wait fits the number of rivals.
func Conflict(err error) error { return mark(err, known.Marker{Class: ClassConflict}) }

// Pending marks err as a healthy "not yet", for polling. The retry costs no
// budget.
func Pending(err error) error { return mark(err, known.Marker{Class: ClassPending}) }

// Progress marks err as that of an attempt that did part of the work, as when a
// server takes some of a batch. It is [Pending], and the count of attempts and
// the schedule start again. The elapsed cap does not.
func Progress(err error) error { return mark(err, known.Marker{Class: ClassPending, Progress: true}) }

// NoEffect marks err as proof that the whole operation changed nothing, so that
// [WithAtMostOnce] may repeat it. It sets no class. It speaks only for the
// operation that returned it: an enclosing [Do] may have done other work.
func NoEffect(err error) error { return mark(err, known.Marker{NoEffect: true}) }

func mark(err error, m known.Marker) error {
	if err == nil {
		return nil
	}
	m.Err = err
	return &m
}

// A Classifier returns the class of an error and any wait that the server asked
// for, or [ClassUnknown] to leave the error to the next classifier. It must be
// safe for concurrent use.
type Classifier func(err error) (Class, time.Duration)

// Classify is the default [Classifier]. It honours markers, those of other retry
// libraries too, and knows network, TLS and file errors and those of common
// databases, queues and SDKs, none of which it imports. docs/classifier.md lists them.
//
// Any error that carries an HTTP response or status is classified by it: in a
// field Response or RawResponse, or a field or method StatusCode or
// HTTPStatusCode. The wait comes from the response's header, or from a method
// RetryAfter() time.Duration. A field Code is never taken for a status.
//
// For an error that it does not recognise, Classify returns [ClassUnknown].
// A policy retries those unless it has [WithUnknownErrorsPermanent].
func Classify(err error) (Class, time.Duration) {
	fact, marks := known.Read(err, lowerLayer)
	if marks.Halted {
		return ClassPermanent, 0
	}
	return cmp.Or(marks.Class, fact.Class), fact.Wait
}

// lowerLayer reads the error of an inner call that gave up.
func lowerLayer(err error) (known.Marker, bool) {
	e, ok := err.(*Error)
	if !ok {
		return known.Marker{}, false
	}
	return known.Marker{Relayed: true, Class: e.class, Wait: e.Wait, Attempts: e.Attempts, Proven: e.noEffect, Unproven: !e.noEffect}, true
}

// A verdict is a policy's judgement of one failure.
type verdict struct {
	known.Marks
	err      error
	class    Class
	wait     time.Duration // that the server asked for
	attempts int           // made by a lower layer that gave up

	exhausted    bool // a lower layer's own budget is empty
	unrecognised bool // nothing had an opinion
	unresolved   bool // the dependency's name did not resolve
	unmarked     bool // it is permanent, and a layer above would not know
	advisory     bool // that is only the opinion of a classifier or a default
	refusal      bool // it is permanent, and all of it is known as a refusal
}

// blindlyThrottled reports whether the server said to slow down and left it to
// the schedule to guess for how long.
func (v *verdict) blindlyThrottled() bool { return v.class == ClassThrottled && v.wait <= 0 }

// failure returns what an attempt that got no answer is to the budget.
func (v *verdict) failure() budget.Failure {
	switch {
	case v.class == ClassThrottled:
		return budget.Throttled
	case v.unrecognised:
		return budget.Unrecognised
	}
	return budget.Transient
}

// judge sets v to the verdict on a failure: by the adapter's word, then markers,
// the user's classifiers and the default one. interrupted says that the attempt's
// context has ended, which some drivers report with an error that looks permanent.
func (p *Policy) judge(v *verdict, o *adapter.Outcome, interrupted bool) {
	fact, marks := known.Read(o.Err, lowerLayer)
	*v = verdict{
		Marks: marks, err: o.Err, class: cmp.Or(o.Class, marks.Class),
		wait: max(o.Wait, fact.Wait), attempts: max(o.Below.Attempts, fact.Attempts),
		exhausted: fact.Exhausted, unresolved: fact.Unresolved,
	}
	if v.class == ClassUnknown {
		byDefault := cmp.Or(o.Default, fact.Class)
		fromContext := interrupted && (fact.Interrupted || byDefault == ClassUnknown || o.Default == ClassPermanent)
		usedToResolve := fact.Unresolved && o.Default == ClassUnknown && p.hasBeenAnswered()
		if fromContext || usedToResolve {
			byDefault = ClassTransient
		}
		p.consult(v, byDefault)
		v.advisory = v.class == ClassPermanent && byDefault != ClassPermanent
	}
	if v.class == ClassPermanent {
		v.unmarked = v.advisory || cmp.Or(marks.Class, fact.Class) != ClassPermanent
		v.refusal = fact.NoEffect
	}
}

// consult gives a class to an error that has no marker.
func (p *Policy) consult(v *verdict, byDefault Class) {
	for _, classify := range p.classifiers {
		if class, wait := classify(v.err); class != ClassUnknown && class <= ClassPending {
			v.class, v.wait = class, max(v.wait, wait)
			return
		}
	}
	switch {
	case p.retryIf != nil && !p.retryIf(v.err):
		v.class = ClassPermanent
	case p.retryIf != nil && (byDefault == ClassUnknown || byDefault == ClassPermanent):
		v.class = ClassTransient
	case byDefault != ClassUnknown:
		v.class = byDefault
	case p.unknownPermanent:
		v.class, v.unrecognised = ClassPermanent, true
	default:
		v.class, v.unrecognised = ClassTransient, true
	}
}

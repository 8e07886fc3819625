package known

import (
	"reflect"
	"strings"

	"github.com/retry/retry/internal/writes"
)

// Recognize returns what is known about err and the errors that it wraps. Of the
// most telling, the outermost gives the class and the sign.
func Recognize(err error) Fact {
	f, _ := Read(err, nil)
	return f
}

// Read is [Recognize] that reads the markers too. lower, if not nil, returns the
// marker that an error of the caller's own stands for.
func Read(err error, lower func(error) (Marker, bool)) (Fact, Marks) {
	if err == nil {
		return Fact{}, Marks{}
	}
	if reflect.TypeOf(err) == plainError { // the commonest error needs no walk
		var m Marks
		m.halt(quotesOutcomeUnknown(err))
		return byText(err, true), m
	}
	r := reading{lower: lower, marks: Marks{Own: true, NoEffect: true, Proven: true}}
	whole := Walk(err, path{}, r.visit)
	r.endPath()
	r.marks.halt(!whole) // what was not read may have said so
	r.marks.Proven = r.marks.Proven && r.marks.Effect == writes.None
	return r.fact, r.marks
}

// A reading gathers what an error tree says, one path from its root at a time.
type reading struct {
	lower func(error) (Marker, bool)
	path  path // to the error that was visited last
	fact  Fact
	marks Marks
}

// A path is what an error and those above it come to.
type path struct {
	marking
	best     opinion
	notes    notes // of all the facts on it
	quoted   bool  // its last error is text, which holds that of the next
	doubtful bool  // some fact on it is no refusal, or follows a client's own retries
	depth    int32
}

// An opinion is the part of a Fact that one error alone decides.
type opinion struct {
	class                   Class
	sign                    Sign
	rank                    rank
	interrupted, unresolved bool
}

func (r *reading) visit(err error, above path, leaf bool) path {
	// A path need not end in a leaf: it may run into a cycle, or a join of nothing.
	if above.depth < r.path.depth {
		r.endPath()
	}
	r.path = above
	r.path.depth++
	if r.path.quoted = TextOnly(err); r.path.quoted {
		r.marks.halt(!above.quoted && quotesOutcomeUnknown(err))
		f := byText(err, leaf)
		r.add(&f)
	} else {
		r.visitTyped(err, leaf)
	}
	return r.path
}

func (r *reading) visitTyped(err error, leaf bool) {
	if w, ok := err.(Written); ok {
		r.marks.Unknown, r.marks.Effect = r.marks.Unknown || !w.Repeat, max(r.marks.Effect, w.Effect)
		return
	}
	k := kindOf(err)
	m, marked := markerOf(err, k)
	if !marked && r.lower != nil {
		m, marked = r.lower(err)
	}
	if marked {
		r.marks.add(&m, &r.path.marking)
		r.add(&Fact{Wait: m.Wait, Attempts: m.Attempts})
		return
	}
	for _, read := range k.readers {
		f := read(err)
		r.add(&f)
	}
	if !k.listed {
		_, timeout := err.(timeouter)
		r.marks.halt(timeout && leaf && quotesOutcomeUnknown(err) || is(err, ErrOutcomeUnknown))
	}
}

// add takes in a fact about the last error of the path.
func (r *reading) add(f *Fact) {
	p := &r.path
	if f.notes&p.notes&rpcStatus != 0 {
		return
	}
	p.notes |= f.notes
	p.doubtful = p.doubtful || f.Doubtful || f.Sign == Disconnected || f.Attempts > 1
	if f.Class != Unknown && (p.best.class == Unknown || f.rank < p.best.rank) {
		p.best = opinion{f.Class, f.Sign, f.rank, f.Interrupted, f.Unresolved}
	}
	r.fact.Wait = max(r.fact.Wait, f.Wait)
	r.fact.Attempts = max(r.fact.Attempts, f.Attempts)
	r.fact.Refused = r.fact.Refused || f.Refused
	r.fact.Doubtful = r.fact.Doubtful || f.Doubtful || f.Sign == Disconnected
}

// endPath weighs the path against those that it is joined with.
func (r *reading) endPath() {
	p, f := &r.path, &r.fact
	r.marks.Own = r.marks.Own && p.own
	r.marks.NoEffect = r.marks.NoEffect && p.noEffect
	r.marks.Proven = r.marks.Proven && (p.proven || !p.unproven && p.refusal())
	r.marks.halt(p.notes&outcomeUnknown != 0)

	o := p.best
	if p.notes&oneRoute != 0 {
		o.rank = incidental
	}
	if o.class != Unknown && (f.Class == Unknown || o.rank < f.rank || p.notes&history != 0) {
		f.Class, f.Sign, f.rank, f.Interrupted, f.Unresolved = o.class, o.sign, o.rank, o.interrupted, o.unresolved
	}
}

// quotesOutcomeUnknown reports whether err holds what is left of ErrOutcomeUnknown
// once a chain has been reduced to text. The verb %v does that, and so does
// http.Client when its Timeout fires. Neither should get a write repeated.
func quotesOutcomeUnknown(err error) bool { return strings.Contains(err.Error(), outcomeUnknownText) }

package known

import "github.com/retry/retry/internal/writes"

// Recognize returns what is known about err and the errors that it wraps. Of the
// most telling, the outermost gives the class and the sign. NoEffect is set only
// if every branch is a refusal.
func Recognize(err error) Fact {
	f, _ := Read(err, nil)
	return f
}

// RecognizeSQL is [Recognize] for an error that is known to come from a database.
// It also knows the drivers' sentinels whose words any program might use.
func RecognizeSQL(err error) Fact {
	f, _ := read(err, nil, ofDatabase)
	return f
}

// Read is [Recognize] that reads the markers too. lower, if not nil, returns the
// marker that an error of the caller's own stands for.
func Read(err error, lower func(error) (Marker, bool)) (Fact, Marks) { return read(err, lower, 0) }

func read(err error, lower func(error) (Marker, bool), source notes) (Fact, Marks) {
	if err == nil {
		return Fact{}, Marks{}
	}
	r := reading{lower: lower, fact: Fact{NoEffect: true}, marks: Marks{Own: true, NoEffect: true, Proven: true}}
	whole := Walk(err, path{notes: source}, r.visit)
	r.endPath()
	r.marks.halt(!whole) // what was not read may have said so
	if r.marks.Effect != writes.None {
		r.fact.NoEffect, r.marks.Proven = false, false
	}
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
	best      Fact  // the most telling
	notes     notes // of all the facts on it
	noRefusal bool  // some fact on it is no refusal, or follows a client's own retries
	quoted    bool  // its last error is text, which holds that of the next
	depth     int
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
		r.add(byText(err, leaf, above.notes&ofDatabase != 0))
	} else {
		r.visitTyped(err, leaf)
	}
	return r.path
}

func (r *reading) visitTyped(err error, leaf bool) {
	if w, ok := err.(Written); ok {
		r.marks.Halted, r.marks.Effect = r.marks.Halted || !w.Repeat, max(r.marks.Effect, w.Effect)
		return
	}
	m, marked := markerOf(err)
	if !marked && r.lower != nil {
		m, marked = r.lower(err)
	}
	if marked {
		r.marks.add(m, &r.path.marking)
		r.add(Fact{Wait: m.Wait, Attempts: m.Attempts})
		return
	}
	_, timeout := err.(timeouter)
	r.marks.halt(timeout && leaf && quotesOutcomeUnknown(err) || is(err, ErrOutcomeUnknown))
	describe(err, r.add)
}

// add takes in a fact about the last error of the path.
func (r *reading) add(f Fact) {
	p := &r.path
	if f.notes&p.notes&rpcStatus != 0 {
		return
	}
	p.notes |= f.notes
	ofSeveral := f.Attempts > 1 || f.notes&batch != 0
	p.noRefusal = p.noRefusal || ofSeveral || f.Class != Unknown && !f.NoEffect
	if f.outranks(p.best) {
		p.best = f
	}
	r.fact.Wait = max(r.fact.Wait, f.Wait)
	r.fact.Attempts = max(r.fact.Attempts, f.Attempts)
	r.fact.Exhausted = r.fact.Exhausted || f.Exhausted
}

func (f Fact) outranks(other Fact) bool {
	return f.Class != Unknown && (other.Class == Unknown || f.rank < other.rank)
}

// endPath weighs the path against those that it is joined with.
func (r *reading) endPath() {
	p, f := &r.path, &r.fact
	refusal := p.best.NoEffect && !p.noRefusal
	f.NoEffect = f.NoEffect && refusal
	// A sentinel or a file's error may come from any step of an operation, so only a
	// server's code or status speaks for all of it.
	byServer := refusal && p.best.rank <= byStatus
	r.marks.Proven = r.marks.Proven && (p.proven || byServer && !p.unproven)
	r.marks.Own = r.marks.Own && p.own
	r.marks.NoEffect = r.marks.NoEffect && p.noEffect
	r.marks.halt(p.notes&outcomeUnknown != 0)

	best, decisive := p.best, p.notes&history != 0
	switch {
	case p.notes&oneRoute != 0:
		best.rank = incidental
	case p.notes&batch != 0 && best.Class == Permanent: // a retry would only repeat the other items
		best.rank, decisive = precise, true
	}
	if best.outranks(*f) || decisive && best.Class != Unknown {
		f.Class, f.Sign, f.rank, f.Interrupted, f.Unresolved = best.Class, best.Sign, best.rank, best.Interrupted, best.Unresolved
	}
}

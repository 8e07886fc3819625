package record

import (
	"errors"
	"iter"
	"strings"

	"github.com/retry/retry/internal/writes"
)

// Why a write is refused.
var (
	ErrRival    = errors.New("a hedged attempt beside this one has begun a write that is not safe to repeat")
	ErrReplaced = errors.New("the write belongs to an earlier run of an operation that is being run again")
)

// A Write is a write, from before it is sent until its effect is known. The zero
// Write has nobody to tell.
type Write struct {
	record *Record
	name   string // if it is unsafe
	unsafe bool
}

// Begin announces a call under r, which may be nil, if that call is a write.
// Until [Write.End] it counts as one that may have been made, which is also right
// after a panic. With an error, it must not be sent.
func (r *Record) Begin(safety writes.Safety, verb, target string) (Write, error) {
	if r == nil || safety == writes.ReadOnly {
		return Write{}, nil
	}
	if err := r.refusal(safety); err != nil {
		return Write{}, err
	}
	// A call replaces a run and then reads its record. So with the opposite order
	// here, it hears of the write, or the write is refused, or both.
	w := r.Sent(safety, verb, target)
	if err := r.refusal(safety); err != nil {
		w.End(writes.None)
		return Write{}, err
	}
	return w, nil
}

func (r *Record) refusal(safety writes.Safety) error {
	for above, unsafe := range r.hearers(safety < writes.Idempotent) {
		switch {
		case above.replaced():
			return ErrReplaced
		case unsafe && above.kind == runner && !above.Context.(*Race).claim(above):
			return ErrRival
		}
	}
	return nil
}

// Sent is Begin for a call that it is too late to refuse.
func (r *Record) Sent(safety writes.Safety, verb, target string) Write {
	if r == nil || safety == writes.ReadOnly {
		return Write{}
	}
	w := Write{record: r, unsafe: safety < writes.Idempotent}
	if w.unsafe {
		w.name = strings.TrimSpace(verb + " " + target)
	}
	for above, unsafe := range r.hearers(w.unsafe) {
		above.note(func(l *log) {
			if !unsafe {
				l.openSafe++
			} else if l.openUnsafe++; l.Unsafe < writes.Applied {
				l.Write = w.name
			}
		})
	}
	return w
}

// End says what became of w. Call it once.
func (w Write) End(e writes.Effect) {
	for above, unsafe := range w.record.hearers(w.unsafe) {
		above.note(func(l *log) {
			if !unsafe {
				l.openSafe, l.Safe = l.openSafe-1, max(l.Safe, e)
				return
			}
			if e >= writes.Applied && e > l.Unsafe {
				l.Write = w.name
			}
			l.openUnsafe, l.Unsafe = l.openUnsafe-1, max(l.Unsafe, e)
			l.Halted = l.Halted || e == writes.Unknown
		})
	}
}

// Halt records that a call under r has ended with an effect, and must not be made again.
func (r *Record) Halt(e writes.Effect) {
	for above, unsafe := range r.hearers(true) {
		above.note(func(l *log) { l.Halted, l.Safe = l.Halted || unsafe, max(l.Safe, e) })
	}
}

// hearers yields r and the records above it that must hear of a write under r,
// and whether it is unsafe to each.
func (r *Record) hearers(unsafe bool) iter.Seq2[*Record, bool] {
	return func(yield func(*Record, bool) bool) {
		for r != nil && yield(r, unsafe) && r.kind != Hook {
			r, unsafe = Of(r.Context), unsafe && r.kind != Idempotent
		}
	}
}

package adapter

import (
	"context"

	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/record"
	"github.com/retry/retry/internal/writes"
)

// A Write is a write that goes on outside retry.Run, as a stream does. The zero
// Write has nobody to tell.
type Write struct{ w record.Write }

// Begin tells the calls around ctx of c, if it is a write, before it is sent. They
// take it that it may have happened until End says otherwise. If there is an error,
// it must not be sent: a hedged attempt beside this one is making it, or the
// operation that it belongs to is being run again.
func (c Call) Begin(ctx context.Context) (Write, error) {
	w, err := record.Of(ctx).Begin(c.Safety, c.Verb, c.Target)
	return Write{w}, err
}

// BeginWrite is [Call.Begin] for a write that is unsafe to repeat.
func BeginWrite(ctx context.Context, verb, target string) (Write, error) {
	return Call{Verb: verb, Target: target}.Begin(ctx)
}

// End says what became of w. Call it once. Here Perhaps means just that.
func (w Write) End(e Effect) {
	switch e {
	case None:
		w.w.End(writes.Refused)
	case Applied:
		w.w.End(writes.Applied)
	default:
		w.w.End(writes.Unknown)
	}
}

// MayRepeat reports whether the rule on writes lets a layer above make the call
// that failed with err again. That is so after a write that is safe to repeat, even
// though err matches retry.ErrOutcomeUnknown.
func MayRepeat(err error) bool {
	_, marks := known.Read(err, nil)
	return !marks.Halted
}

package adapter

import (
	"cmp"
	"context"

	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/record"
	"github.com/retry/retry/internal/writes"
)

// Hook returns the context for a function of the user's that prepares the
// attempt, as by fetching a token. retry.Attempt works under it, and what it
// writes does not count as a write of the call or of those around it. Pass its
// error through [HookError].
func (a Attempt) Hook(ctx context.Context) context.Context {
	return record.New(ctx, record.Hook, max(a.Number, 1))
}

// HookError returns the error of a hook such that it does not match
// retry.ErrOutcomeUnknown, which would be taken to speak of the call.
func HookError(err error) error {
	fact, marks := known.Read(err, nil)
	if marks.Effect == writes.None {
		return err
	}
	return &known.Marker{Err: known.Hide(err, known.ErrOutcomeUnknown), Relayed: true, Class: cmp.Or(marks.Class, fact.Class), Wait: fact.Wait}
}

package retry_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// How an adapter's attempt can go.
var (
	applied  = adapter.Outcome{}
	lost     = adapter.Outcome{Err: io.EOF}
	unsent   = adapter.Outcome{Err: errFlaky, Effect: adapter.None}
	rejected = adapter.Outcome{Err: statusError(404), Effect: adapter.None}
)

// A remote is an adapter whose attempts go as scripted, and then as the last.
type remote struct {
	safety   adapter.Safety
	outcomes []adapter.Outcome
	takes    time.Duration
	sent     atomic.Int64
}

func write(outcomes ...adapter.Outcome) *remote { return &remote{outcomes: outcomes} }

func (r *remote) op(ctx context.Context) error { return r.under(ctx, nil) }

func (r *remote) under(ctx context.Context, p *retry.Policy) error {
	spec := adapter.Call{Verb: "POST", Target: "shop", Safety: r.safety, Leaf: true}
	return retry.Run(ctx, spec, func(context.Context, adapter.Attempt) adapter.Outcome {
		n := int(r.sent.Add(1))
		time.Sleep(r.takes)
		return r.outcomes[min(n, len(r.outcomes))-1]
	}, p)
}

// then returns an operation that runs first, ignores how it went, and fails with err.
func then(first operation, err error) operation {
	return func(ctx context.Context) error {
		_ = first(ctx)
		return err
	}
}

// A fate is what an error says of a call's writes.
type fate struct{ noEffect, unknown, partly, repeat bool }

var (
	notMade        = fate{noEffect: true, repeat: true}
	cannotTell     = fate{repeat: true}
	perhapsMade    = fate{unknown: true}
	perhapsAndSafe = fate{unknown: true, repeat: true}
	made           = fate{unknown: true, partly: true}
	madeAndSafe    = fate{unknown: true, partly: true, repeat: true}
)

func fateOf(err error) fate {
	return fate{retry.HadNoEffect(err), errors.Is(err, retry.ErrOutcomeUnknown), errors.Is(err, retry.ErrPartlyDone), adapter.MayRepeat(err)}
}

func TestOneCall(t *testing.T) {
	type outcomes = []adapter.Outcome
	fault := adapter.Outcome{Err: statusError(507)}
	doubtBelow := adapter.Outcome{Err: statusError(503), Below: adapter.Report{Unknown: true}}
	atMostOnce, idempotent := retry.MustNew(retry.WithAtMostOnce()), retry.MustNew(retry.WithIdempotent())
	for name, tc := range map[string]struct {
		safety   adapter.Safety
		outcomes outcomes
		p        *retry.Policy
		sent     int
		fate     fate
	}{
		"what was not sent is sent again":         {adapter.Unsafe, outcomes{unsent}, nil, 3, notMade},
		"what may have arrived is not":            {adapter.Unsafe, outcomes{unsent, lost}, nil, 2, perhapsMade},
		"nor what has":                            {adapter.Unsafe, outcomes{{Err: io.EOF, Effect: adapter.Applied}}, nil, 1, made},
		"a refusal is definite":                   {adapter.Unsafe, outcomes{unsent, rejected}, nil, 2, notMade},
		"permanent is not":                        {adapter.Unsafe, outcomes{fault}, nil, 1, perhapsMade},
		"an idempotent write is repeated":         {adapter.Idempotent, outcomes{lost, unsent}, nil, 3, perhapsAndSafe},
		"its permanent error may follow it":       {adapter.Idempotent, outcomes{fault}, nil, 1, perhapsAndSafe},
		"its rejection after a doubt is not sure": {adapter.Idempotent, outcomes{lost, unsent, rejected}, nil, 3, perhapsMade},
		"a read's is":                             {adapter.ReadOnly, outcomes{lost, rejected}, nil, 2, notMade},
		"a keyed write is repeated only here":     {adapter.Keyed, outcomes{lost, unsent}, nil, 3, perhapsMade},
		"even after a permanent error":            {adapter.Keyed, outcomes{fault}, nil, 1, perhapsMade},
		"unless it had no effect":                 {adapter.Keyed, outcomes{unsent}, nil, 3, notMade},
		"doubt from below stops a write":          {adapter.Idempotent, outcomes{doubtBelow}, nil, 1, perhapsMade},
		"and not a read":                          {adapter.ReadOnly, outcomes{doubtBelow}, nil, 3, notMade},
		"attempts below count":                    {adapter.ReadOnly, outcomes{{Err: io.EOF, Below: adapter.Report{Attempts: 3}}}, nil, 1, notMade},
		"WithAtMostOnce guards any write":         {adapter.Idempotent, outcomes{unsent, lost}, atMostOnce, 2, perhapsMade},
		"and sends a read once":                   {adapter.ReadOnly, outcomes{unsent, lost}, atMostOnce, 2, notMade},
		"WithIdempotent frees any call":           {adapter.Unsafe, outcomes{lost, doubtBelow}, idempotent, 3, perhapsAndSafe},
	} {
		virtual(t, name, func(t *testing.T) {
			r := &remote{safety: tc.safety, outcomes: tc.outcomes}
			err := r.under(t.Context(), tc.p.Fork())
			require.ErrorIs(t, err, tc.outcomes[len(tc.outcomes)-1].Err)
			assert.EqualValues(t, tc.sent, r.sent.Load())
			assert.Equal(t, tc.fate, fateOf(err), "%v", err)
			assert.Equal(t, tc.fate.repeat, adapter.MayRepeat(dropChain(err)), "the text alone says whether to repeat it")
		})
	}
}

func TestOutcome(t *testing.T) {
	run := func(t *testing.T, o adapter.Outcome, opts ...retry.Option) (int64, error) {
		r := &remote{safety: adapter.ReadOnly, outcomes: []adapter.Outcome{o}}
		err := r.under(t.Context(), retry.MustNew(opts...))
		return r.sent.Load(), err
	}
	always := retry.WithRetryIf(func(error) bool { return true })
	virtual(t, "Class overrules a classifier, and Default does not", func(t *testing.T) {
		for _, o := range []adapter.Outcome{{Err: io.EOF, Class: retry.ClassPermanent}, {Err: io.EOF, Default: retry.ClassPermanent}} {
			sent, err := run(t, o)
			assert.EqualValues(t, 1, sent)
			class, _ := retry.Classify(err)
			assert.Equal(t, retry.ClassPermanent, class, "the layers above agree")
			sent, _ = run(t, o, always)
			assert.Equal(t, o.Class == retry.ClassPermanent, sent == 1)
		}
	})
	virtual(t, "Final leaves the retry to a layer above", func(t *testing.T) {
		sent, err := run(t, adapter.Outcome{Err: io.EOF, Final: true})
		assert.EqualValues(t, 1, sent)
		assert.Same(t, io.EOF, err)

		_, err = run(t, adapter.Outcome{Err: io.EOF, Final: true, Wait: time.Hour})
		gaveUp(t, retry.Do(t.Context(), failing(err).op, nil), retry.ErrWaitTooLong)
	})
	virtual(t, "what was sent is judged even after a cancellation", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		err := retry.Conclude(ctx, adapter.Call{}, lost)
		assert.Equal(t, 1, gaveUp(t, err, context.Canceled).Attempts)
		require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	})
	virtual(t, "a policy remembers a write that was applied", func(t *testing.T) {
		p := retry.MustNew()
		for _, o := range []adapter.Outcome{{}, {}, {Effect: adapter.Applied}} {
			assert.False(t, p.Terms(adapter.Unsafe).Wrote)
			require.NoError(t, write(o).under(t.Context(), p))
		}
		assert.True(t, p.Terms(adapter.Unsafe).Wrote)
		assert.False(t, p.Fork().Terms(adapter.Unsafe).Wrote)
	})
	virtual(t, "Stop is the reason", func(t *testing.T) {
		spent := errors.New("the body cannot be read again")
		_, err := run(t, adapter.Outcome{Err: io.EOF, Stop: spent})
		assert.Equal(t, 1, gaveUp(t, err, spent).Attempts)
	})
}

func TestDoAfterAWrite(t *testing.T) {
	eager := retry.WithRetryIf(func(error) bool { return true })
	idempotent := retry.WithIdempotent()
	innerGiveUp := retry.Do(t.Context(), failing(retry.Transient(errFlaky)).op, exactly(0, retry.WithMaxAttempts(1)))
	for name, tc := range map[string]struct {
		write adapter.Outcome
		next  error
		opt   retry.Option
		runs  int
		fate  fate
	}{
		"the next step fails":                    {applied, errFlaky, eager, 1, made},
		"or fails for good":                      {applied, retry.Permanent(errFlaky), eager, 1, made},
		"the write's error is dropped":           {lost, errFlaky, eager, 1, perhapsMade},
		"a write that was refused is none":       {rejected, errFlaky, eager, 3, notMade},
		"Transient allows a repeat":              {applied, retry.Transient(errFlaky), eager, 3, madeAndSafe},
		"so does Pending, wrapped":               {applied, fmt.Errorf("poll: %w", retry.Pending(errFlaky)), eager, 3, madeAndSafe},
		"but not after an unknown outcome":       {lost, retry.Transient(errFlaky), eager, 1, perhapsMade},
		"nor on a part of the error":             {applied, errors.Join(retry.Transient(errFlaky), io.EOF), eager, 1, made},
		"nor from within an inner call":          {applied, innerGiveUp, eager, 1, made},
		"NoEffect does not":                      {applied, retry.NoEffect(errFlaky), eager, 1, made},
		"the operation knows of another":         {applied, errors.Join(errFlaky, retry.ErrOutcomeUnknown), eager, 1, perhapsMade},
		"WithIdempotent does":                    {applied, errFlaky, idempotent, 3, madeAndSafe},
		"WithIdempotent does, whatever is known": {lost, errFlaky, idempotent, 3, perhapsAndSafe},
		"and a permanent error says so too":      {applied, retry.Permanent(errFlaky), idempotent, 1, madeAndSafe},
	} {
		virtual(t, name, func(t *testing.T) {
			w := write(tc.write)
			err := retry.Do(t.Context(), then(w.op, tc.next), retry.MustNew(tc.opt))
			require.ErrorIs(t, err, errFlaky)
			assert.EqualValues(t, tc.runs, w.sent.Load())
			assert.Equal(t, tc.fate, fateOf(err), "%v", err)
		})
	}
	virtual(t, "one write of unknown fate hides that the others' is known", func(t *testing.T) {
		inner := under(nil, keepChain, then(write(applied).op, errFlaky))
		err := retry.Do(t.Context(), func(ctx context.Context) error {
			_ = write(lost).op(ctx)
			return inner(ctx)
		}, nil)
		assert.Equal(t, perhapsMade, fateOf(err))
		assert.ErrorIs(t, err, errFlaky)
	})
	virtual(t, "the error says which write, and how to allow it", func(t *testing.T) {
		refused := write(rejected)
		err := retry.Do(t.Context(), then(write(applied).op, errFlaky), nil)
		require.EqualError(t, err, "retry: gave up after 1 attempt (outcome unknown, the operation may have taken effect; "+
			"POST shop is not safe to repeat unless it is declared idempotent or the policy has WithIdempotent): flaky")
		assert.NotContains(t, retry.Do(t.Context(), then(refused.op, retry.ErrOutcomeUnknown), nil).Error(), "POST")
	})
	virtual(t, "it passes through layers that succeed", func(t *testing.T) {
		for _, p := range []*retry.Policy{nil, retry.MustNew(retry.WithAtMostOnce())} {
			w := write(applied)
			gaveUp(t, retry.Do(t.Context(), then(under(p, dropChain, under(nil, dropChain, w.op)), errFlaky), nil), retry.ErrOutcomeUnknown)
			assert.EqualValues(t, 1, w.sent.Load())
		}
	})
	virtual(t, "and is safe above one that is idempotent", func(t *testing.T) {
		w := write(applied)
		err := retry.Do(t.Context(), then(under(retry.MustNew(idempotent), dropChain, w.op), errFlaky), nil)
		gaveUp(t, err, retry.ErrMaxAttempts)
		assert.Equal(t, madeAndSafe, fateOf(err))
		assert.EqualValues(t, 3, w.sent.Load())
	})
	virtual(t, "an operation under WithAtMostOnce is a write", func(t *testing.T) {
		s := failing(nil)
		gaveUp(t, retry.Do(t.Context(), then(under(retry.MustNew(retry.WithAtMostOnce()), dropChain, s.op), errFlaky), nil), retry.ErrOutcomeUnknown)
		assert.Len(t, s.calls, 1)
	})
	for name, delay := range map[string]time.Duration{"under way": 0, "begun during the wait": 500 * time.Millisecond} {
		virtual(t, "a write that is left behind counts: "+name, func(t *testing.T) {
			w := &remote{outcomes: []adapter.Outcome{applied}, takes: time.Minute}
			var wg sync.WaitGroup
			gaveUp(t, retry.Do(t.Context(), func(ctx context.Context) error {
				wg.Go(func() { time.Sleep(delay); _ = w.op(ctx) })
				time.Sleep(time.Millisecond)
				return errFlaky
			}, exactly(time.Second)), retry.ErrOutcomeUnknown)
			wg.Wait()
			assert.EqualValues(t, 1, w.sent.Load())
		})
	}
	virtual(t, "a rejection after a doubt further down is not definite", func(t *testing.T) {
		w := &remote{safety: adapter.Idempotent, outcomes: []adapter.Outcome{lost, lost, lost, rejected}}
		gaveUp(t, retry.Do(t.Context(), w.op, retry.MustNew(retry.WithMaxAttempts(10))), retry.ErrOutcomeUnknown)
	})
	virtual(t, "nor is one after the write has succeeded", func(t *testing.T) {
		w := &remote{safety: adapter.Idempotent, outcomes: []adapter.Outcome{applied, rejected}}
		gaveUp(t, retry.Do(t.Context(), func(ctx context.Context) error {
			return cmp.Or(retry.Do(ctx, w.op, nil), errFlaky)
		}, nil), retry.ErrOutcomeUnknown)
		assert.EqualValues(t, 2, w.sent.Load())
	})
	virtual(t, "a hook's write is nobody's", func(t *testing.T) {
		w := write(applied)
		gaveUp(t, retry.Do(t.Context(), func(ctx context.Context) error {
			ctx = adapter.Attempt{Number: 7}.Hook(ctx)
			assert.Equal(t, 7, retry.Attempt(ctx))
			return then(w.op, errFlaky)(ctx)
		}, nil), retry.ErrMaxAttempts)

		err := retry.Do(t.Context(), func(ctx context.Context) error {
			return fmt.Errorf("token: %w", adapter.HookError(write(lost).op(adapter.Attempt{}.Hook(ctx))))
		}, nil)
		assert.Equal(t, 3, gaveUp(t, err, retry.ErrMaxAttempts).Attempts)
		require.ErrorIs(t, err, io.EOF)
		require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	})
	virtual(t, "Reconnect goes on after connected, and not before", func(t *testing.T) {
		w := write(applied, lost, applied)
		gaveUp(t, retry.Reconnect(t.Context(), func(ctx context.Context, connected func()) error {
			if w.sent.Load() < 2 {
				connected()
			}
			return errors.Join(w.op(ctx), errFlaky)
		}, nil), retry.ErrOutcomeUnknown)
		assert.EqualValues(t, 3, w.sent.Load())
	})
}

func TestEachRunHasItsOwnRecord(t *testing.T) {
	virtual(t, "a write from a run that is over", func(t *testing.T) {
		w := write(applied)
		var first context.Context
		require.NoError(t, retry.Do(t.Context(), func(ctx context.Context) error {
			if first == nil {
				first = ctx
			}
			if retry.Attempt(ctx) < 3 {
				return errFlaky
			}
			require.NoError(t, w.op(ctx))
			assert.Equal(t, notMade, fateOf(w.op(first)), "is refused while the operation runs again")
			assert.Equal(t, notMade, fateOf(retry.Do(first, w.op, nil)), "through any layer")
			assert.NoError(t, (&remote{safety: adapter.ReadOnly, outcomes: w.outcomes}).op(first), "unlike a read")
			return nil
		}, nil))
		assert.EqualValues(t, 1, w.sent.Load())
		assert.Equal(t, 1, retry.Attempt(first))
		assert.NoError(t, w.op(first), "and is nobody's business once the call has returned")
	})
	virtual(t, "a write during a wait that is cancelled", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		err := retry.Do(ctx, func(ctx context.Context) error {
			time.AfterFunc(time.Second, func() { _ = write(applied).op(ctx); cancel() })
			return statusError(429)
		}, exactly(time.Minute))
		assert.Equal(t, made, fateOf(err))
	})
	t.Run("a write that races with the next run", func(t *testing.T) {
		p := exactly(0, retry.WithoutBudget())
		for range 20_000 {
			w := write(applied)
			var wg sync.WaitGroup
			err := retry.Do(t.Context(), func(ctx context.Context) error {
				if retry.Attempt(ctx) == 1 {
					wg.Go(func() { _ = w.op(ctx) })
					return errFlaky
				}
				defer wg.Wait()
				return w.op(ctx)
			}, p)
			wg.Wait()
			if sent := w.sent.Load(); sent != 1 { // each has given way to the other
				require.Zero(t, sent)
				require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			}
		}
	})
}

func TestHadNoEffectWithNoAdapter(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	assert.True(t, retry.HadNoEffect(retry.Do(ended, succeeding, nil)), "no attempt was made")
	assert.False(t, retry.HadNoEffect(nil))

	dial := &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	for name, tc := range map[string]struct {
		errs []error
		want fate
	}{
		"a refusal":                    {[]error{statusError(404)}, notMade},
		"refusals all along":           {[]error{statusError(429), stateError("40001"), stateError("23505")}, notMade},
		"NoEffect":                     {[]error{retry.NoEffect(errFlaky)}, notMade},
		"a refusal after a lost reply": {[]error{io.EOF, statusError(409)}, cannotTell},
		"NoEffect after a lost reply":  {[]error{io.EOF, retry.NoEffect(errFlaky)}, cannotTell},
		"a part is no refusal":         {[]error{errors.Join(statusError(404), errFlaky)}, cannotTell},
		"a cancelled handler":          {[]error{statusError(499)}, cannotTell},
		"a dial may follow a send":     {[]error{dial}, cannotTell},
		"a bare context error":         {[]error{context.DeadlineExceeded}, cannotTell},
		"merely permanent":             {[]error{retry.Permanent(errFlaky)}, cannotTell},
	} {
		virtual(t, name, func(t *testing.T) {
			err := retry.Do(t.Context(), failing(tc.errs...).op, nil)
			assert.Equal(t, tc.want, fateOf(keepChain(err)), "%v", err)
			assert.Equal(t, tc.want, fateOf(retry.Do(t.Context(), under(nil, keepChain, failing(tc.errs...).op), nil)))
		})
	}
}

func TestWhatWasNotReadIsNotSafe(t *testing.T) {
	var errs []error
	for range 5000 {
		errs = append(errs, keepChain(keepChain(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED})))
	}
	s := failing(errors.Join(append(errs, retry.ErrOutcomeUnknown)...))
	gaveUp(t, retry.Do(t.Context(), s.op, exactly(0)), retry.ErrOutcomeUnknown)
	assert.Len(t, s.calls, 1)
}

func TestHedgedWrites(t *testing.T) {
	// hedged runs an operation that takes so long before its write and after it.
	hedged := func(t *testing.T, w *remote, before []time.Duration, after time.Duration, opts ...retry.Option) (int, error) {
		defer time.Sleep(time.Hour) // for a loser
		return retry.DoHedged(t.Context(), func(ctx context.Context) (int, error) {
			time.Sleep(before[retry.Attempt(ctx)-1])
			_ = w.op(context.WithoutCancel(ctx))
			time.Sleep(after)
			return retry.Attempt(ctx), nil
		}, hedging(opts...))
	}
	const s = time.Second
	for name, tc := range map[string]struct {
		before []time.Duration
		winner int
	}{
		"no hedge follows a write":     {[]time.Duration{0}, 1},
		"a hedge is refused its write": {[]time.Duration{2 * s, 2 * s}, 1},
		"or the first attempt is":      {[]time.Duration{2 * s, 0}, 2},
	} {
		virtual(t, name, func(t *testing.T) {
			w := &remote{outcomes: []adapter.Outcome{applied}, takes: time.Minute}
			winner, err := hedged(t, w, tc.before, s)
			require.NoError(t, err)
			assert.Equal(t, tc.winner, winner)
			assert.EqualValues(t, 1, w.sent.Load())
		})
	}
	virtual(t, "WithIdempotent lets both write", func(t *testing.T) {
		w := write(applied)
		_, err := hedged(t, w, []time.Duration{0, 0}, time.Minute, retry.WithIdempotent())
		require.NoError(t, err)
		assert.EqualValues(t, 2, w.sent.Load())
	})
}

func TestOnlyARefusalIsDefinite(t *testing.T) {
	p := retry.MustNew(retry.WithAtMostOnce(), retry.WithUnknownErrorsPermanent())
	for _, refusal := range []error{sql.ErrNoRows, statusError(404), retry.Permanent(retry.NoEffect(errFlaky)), retry.NoEffect(statusError(507))} {
		assert.Equal(t, refusal, retry.Do(t.Context(), failing(refusal).op, p))
	}
	for _, err := range []error{statusError(507), retry.Permanent(errFlaky), retry.Permanent(io.ErrUnexpectedEOF), errors.Join(stateError("23505"), io.EOF), errFlaky} {
		gaveUp(t, retry.Do(t.Context(), failing(err).op, p), retry.ErrOutcomeUnknown)
	}
}

func TestUnknownOutcomeAsText(t *testing.T) {
	errOrder := errors.New("order failed")
	flattened := fmt.Errorf("%w: %s", errOrder, write(lost).op(t.Context()).Error())
	s := failing(fmt.Errorf("handler: %w", flattened))
	gaveUp(t, retry.Do(t.Context(), s.op, nil), retry.ErrOutcomeUnknown)
	assert.Len(t, s.calls, 1)
	_, deadLetter := retry.MustNew().Redeliver(1, flattened)
	gaveUp(t, deadLetter, retry.ErrOutcomeUnknown)
}

package retrysql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysql"
)

var (
	errFunds     = errors.New("insufficient funds")
	errConflict  = stateError("40001")
	errDuplicate = stateError("23505")
	errRefused   = &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
)

func write(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, "write")
	return err
}

// virtual runs a subtest in virtual time, on a database with the given faults.
func virtual(t *testing.T, name string, f faults, test func(t *testing.T, db *sql.DB, log *fake)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			db, log := open(f)
			defer db.Close()
			test(t, db, log)
			synctest.Wait()
			assert.Zero(t, db.Stats().InUse)
		})
	})
}

// gaveUpOn returns the error of a call that gave up on err.
func gaveUpOn(err error) error {
	return retry.Do(context.Background(), func(context.Context) error { return err }, retry.MustNew(retry.WithMaxAttempts(1)))
}

func TestRerun(t *testing.T) {
	const afterExec, afterCommit = "begin exec rollback begin exec commit", "begin exec commit begin exec commit"
	for name, tc := range map[string]struct {
		faults faults
		steps  string
	}{
		"a failure to connect":     {faults{"begin": {errRefused}}, "begin begin exec commit"},
		"an unheard-of one":        {faults{"begin": {errors.New("no primary yet")}}, "begin begin exec commit"},
		"too many connections":     {faults{"begin": {stateError("53300")}}, "begin begin exec commit"},
		"a deadlock":               {faults{"exec": {stateError("40P01")}}, afterExec},
		"a wrapped conflict":       {faults{"exec": {fmt.Errorf("a: %w", fmt.Errorf("b: %w", errConflict))}}, afterExec},
		"a bad connection":         {faults{"exec": {driver.ErrBadConn}}, afterExec},
		"a shutdown":               {faults{"exec": {stateError("57P01")}}, afterExec},
		"the database's EOF":       {faults{"exec": {io.EOF}, "rollback": {driver.ErrBadConn}}, afterExec},
		"a marked error":           {faults{"exec": {retry.Conflict(errFunds)}}, afterExec},
		"a marked inner call":      {faults{"exec": {retry.Transient(gaveUpOn(io.EOF))}}, afterExec},
		"a conflict at COMMIT":     {faults{"commit": {errConflict}}, afterCommit}, // CockroachDB and Aurora DSQL too
		"a session that idled out": {faults{"commit": {stateError("25P03")}}, afterCommit},
	} {
		virtual(t, name, tc.faults, func(t *testing.T, db *sql.DB, log *fake) {
			require.NoError(t, retrysql.InTx(t.Context(), db, nil, write, retry.MustNew(retry.WithAtMostOnce())))
			assert.Equal(t, tc.steps, log.String())
		})
	}
}

type statusError int

func (e statusError) Error() string       { return fmt.Sprint("status ", int(e)) }
func (e statusError) HTTPStatusCode() int { return int(e) }

func TestPermanent(t *testing.T) {
	for name, tc := range map[string]struct {
		step     string
		err      error
		rollback error
		bare     bool // known to be permanent, so it needs no marker
	}{
		"a wrong password":         {step: "begin", err: stateError("28P01"), bare: true},
		"a missing row":            {step: "exec", err: sql.ErrNoRows, bare: true},
		"a duplicate key":          {step: "exec", err: errDuplicate, bare: true},
		"a conflict marked so":     {step: "exec", err: retry.Permanent(errConflict), bare: true},
		"a deferred constraint":    {step: "commit", err: stateError("40002"), bare: true},
		"a deferred trigger":       {step: "commit", err: stateError("P0001"), bare: true},
		"the application's error":  {step: "exec", err: errFunds},
		"whatever the rollback":    {step: "exec", err: errFunds, rollback: driver.ErrBadConn},
		"someone else's EOF":       {step: "exec", err: io.EOF},
		"an HTTP call's EOF":       {step: "exec", err: &url.Error{Op: "Post", Err: io.EOF}, rollback: driver.ErrBadConn},
		"an HTTP status":           {step: "exec", err: statusError(503)},
		"fn's own deadline":        {step: "exec", err: context.DeadlineExceeded, rollback: driver.ErrBadConn},
		"an inner call":            {step: "exec", err: fmt.Errorf("notify: %w", gaveUpOn(retry.Transient(errFunds)))},
		"an inner call's conflict": {step: "exec", err: errors.Join(errFunds, gaveUpOn(errConflict))},
	} {
		virtual(t, name, faults{tc.step: {tc.err}, "rollback": {tc.rollback}}, func(t *testing.T, db *sql.DB, _ *fake) {
			// A second run would succeed, whether it came from InTx or from above.
			err := retry.Do(t.Context(), func(ctx context.Context) error { return retrysql.InTx(ctx, db, nil, write, nil) }, nil)
			require.EqualError(t, err, tc.err.Error())
			if tc.bare {
				assert.Equal(t, tc.err, err)
			} else {
				assert.Equal(t, tc.err, errors.Unwrap(err))
				class, _ := retry.Classify(err)
				assert.Equal(t, retry.ClassPermanent, class)
			}
		})
	}
}

func TestCommitWithoutDefiniteRejection(t *testing.T) {
	for _, cause := range []error{
		driver.ErrBadConn, io.EOF, errRefused, context.DeadlineExceeded, errors.New("never seen before"),
		stateError("40003"), stateError("XXA00"), // CockroachDB: ambiguous; committed, with a failed schema change
		stateError("HY000"), stateError("01002"), // godror
		stateError("08007"), stateError("08P01"), stateError("57P01"), stateError("57014"), stateError("53100"),
	} {
		virtual(t, cause.Error(), faults{"commit": {cause}}, func(t *testing.T, db *sql.DB, log *fake) {
			eager := retry.MustNew(retry.WithRetryIf(func(error) bool { return true }))
			err := retry.Do(t.Context(), func(ctx context.Context) error { return retrysql.InTx(ctx, db, nil, write, eager) }, eager)
			require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			require.ErrorIs(t, err, cause)
			assert.Equal(t, "begin exec commit", log.String())
		})
	}
}

func TestOutcomeUnknownFromFn(t *testing.T) {
	for _, cause := range []error{retry.ErrOutcomeUnknown, gaveUpOn(retry.ErrOutcomeUnknown), errors.Join(errConflict, retry.ErrOutcomeUnknown)} {
		virtual(t, cause.Error(), faults{"exec": {cause}}, func(t *testing.T, db *sql.DB, log *fake) {
			require.ErrorIs(t, retrysql.InTx(t.Context(), db, nil, write, nil), retry.ErrOutcomeUnknown)
			assert.Equal(t, "begin exec rollback", log.String())
		})
	}
}

func TestFnEndsTheTransaction(t *testing.T) {
	for name, fault := range map[string]error{"and succeeds": nil, "and loses the reply": driver.ErrBadConn} {
		virtual(t, name, faults{"commit": {fault}}, func(t *testing.T, db *sql.DB, log *fake) {
			err := retrysql.InTx(t.Context(), db, nil, func(_ context.Context, tx *sql.Tx) error { return tx.Commit() }, nil)
			require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			require.ErrorContains(t, err, "fn must not commit or roll back")
			assert.Equal(t, "begin commit", log.String())
		})
	}
}

func TestClassifiersHaveTheirSay(t *testing.T) {
	p := retry.MustNew(retry.WithMaxAttempts(4), retry.WithClassifier(func(err error) (retry.Class, time.Duration) {
		switch {
		case errors.Is(err, errDuplicate), errors.Is(err, errFunds):
			return retry.ClassConflict, 0
		case errors.Is(err, errConflict):
			return retry.ClassPermanent, 0
		}
		return retry.ClassUnknown, 0
	}))
	virtual(t, "for a rerun", faults{"exec": {errDuplicate, errFunds}, "commit": {errDuplicate}}, func(t *testing.T, db *sql.DB, _ *fake) {
		require.NoError(t, retrysql.InTx(t.Context(), db, nil, write, p))
	})
	virtual(t, "against one", faults{"exec": {errConflict}}, func(t *testing.T, db *sql.DB, _ *fake) {
		assert.Equal(t, errConflict, errors.Unwrap(retrysql.InTx(t.Context(), db, nil, write, p)))
	})
}

func TestGivingUp(t *testing.T) {
	virtual(t, "counts", faults{"commit": slices.Repeat([]error{errConflict}, 9)}, func(t *testing.T, db *sql.DB, log *fake) {
		var kinds []retry.EventKind
		p := retry.MustNew(retry.WithObserver(func(_ context.Context, e retry.Event) { kinds = append(kinds, e.Kind) }))
		err := retry.Do(t.Context(), func(ctx context.Context) error { return retrysql.InTx(ctx, db, nil, write, p) }, nil)
		require.ErrorIs(t, err, retry.ErrMaxAttempts)
		assert.Equal(t, "begin exec commit begin exec commit begin exec commit", log.String())
		assert.Equal(t, []retry.EventKind{retry.EventWait, retry.EventRetry, retry.EventWait, retry.EventRetry, retry.EventGiveUp}, kinds)
	})
	virtual(t, "keeps the last error as it was", faults{"exec": {errConflict}}, func(t *testing.T, db *sql.DB, _ *fake) {
		var gaveUp *retry.Error
		require.ErrorAs(t, retrysql.InTx(t.Context(), db, nil, write, retry.MustNew(retry.WithMaxAttempts(1))), &gaveUp)
		assert.Equal(t, errConflict, gaveUp.Err)
	})
}

// stall runs out its first attempt's time, and lets database/sql roll back.
func stall() func(context.Context, *sql.Tx) error {
	stalled := false
	return func(ctx context.Context, _ *sql.Tx) error {
		if !stalled {
			stalled = true
			<-ctx.Done()
			synctest.Wait()
		}
		return nil
	}
}

func TestContext(t *testing.T) {
	hasty := retry.MustNew(retry.WithAttemptTimeout(time.Second))
	virtual(t, "ends before COMMIT", nil, func(t *testing.T, db *sql.DB, log *fake) {
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() { cancel(errFunds) })
		err := retrysql.InTx(ctx, db, nil, stall(), nil)
		require.ErrorIs(t, err, context.Canceled)
		require.ErrorIs(t, err, errFunds)
		require.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
		assert.Equal(t, "begin rollback", log.String())

		require.ErrorIs(t, retrysql.InTx(ctx, db, nil, write, nil), context.Canceled)
		assert.Equal(t, "begin rollback", log.String(), "nothing begins once it has ended")
	})
	virtual(t, "an attempt times out", nil, func(t *testing.T, db *sql.DB, log *fake) {
		require.NoError(t, retrysql.InTx(t.Context(), db, nil, stall(), hasty))
		assert.Equal(t, "begin rollback begin commit", log.String())
	})
	virtual(t, "on a single connection", nil, func(t *testing.T, db *sql.DB, log *fake) {
		conn, err := db.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		assert.Equal(t, context.DeadlineExceeded, errors.Unwrap(retrysql.InTx(t.Context(), conn, nil, stall(), hasty)))
		assert.Equal(t, "begin rollback", log.String())
	})
}

func TestFnDoesNotReturn(t *testing.T) {
	virtual(t, "panic", nil, func(t *testing.T, db *sql.DB, log *fake) {
		assert.PanicsWithValue(t, "bug", func() {
			_ = retrysql.InTx(t.Context(), db, nil, func(context.Context, *sql.Tx) error { panic("bug") }, nil)
		})
		assert.Equal(t, "begin rollback", log.String())
	})
	virtual(t, "Goexit", nil, func(t *testing.T, db *sql.DB, log *fake) {
		var wg sync.WaitGroup
		wg.Go(func() {
			_ = retrysql.InTx(t.Context(), db, nil, func(context.Context, *sql.Tx) error { runtime.Goexit(); return nil }, nil)
		})
		wg.Wait()
		assert.Equal(t, "begin rollback", log.String())
	})
}

func TestValue(t *testing.T) {
	virtual(t, "is that of the committed attempt", faults{"commit": {errConflict, nil, io.EOF}}, func(t *testing.T, db *sql.DB, _ *fake) {
		runs := 0
		count := func(context.Context, *sql.Tx) (int, error) { runs++; return runs, nil }
		n, err := retrysql.InTxValue(t.Context(), db, nil, count, nil)
		require.NoError(t, err)
		assert.Equal(t, 2, n)

		n, err = retrysql.InTxValue(t.Context(), db, nil, count, nil)
		require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
		assert.Zero(t, n)
	})
}

func TestBadArguments(t *testing.T) {
	virtual(t, "are named", nil, func(t *testing.T, db *sql.DB, log *fake) {
		var noContext context.Context
		require.EqualError(t, retrysql.InTx(noContext, db, nil, write, nil), "retry: ctx is nil")
		require.EqualError(t, retrysql.InTx(t.Context(), nil, nil, write, nil), "retrysql: db is nil")
		require.EqualError(t, retrysql.InTx(t.Context(), (*sql.DB)(nil), nil, write, nil), "retrysql: db is nil")
		require.EqualError(t, retrysql.InTx(t.Context(), db, nil, nil, nil), "retrysql: fn is nil")
		_, err := retrysql.InTxValue[int](t.Context(), db, nil, nil, nil)
		require.EqualError(t, err, "retrysql: fn is nil")
		_, err = retrysql.InNativeTxValue[int](t.Context(), native{log}, struct{}{}, nil, nil)
		require.EqualError(t, err, "retrysql: fn is nil")
		assert.Empty(t, log.String())
	})
}

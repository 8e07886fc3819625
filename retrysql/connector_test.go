package retrysql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysql"
)

const (
	insert    = "INSERT INTO t VALUES (1)"
	returning = insert + " RETURNING n"
	lookup    = "SELECT n FROM t"
)

var (
	errReadOnly = stateError("25006")
	selects     = []retrysql.Option{retrysql.WithSafeStatements(retrysql.Selects)}
	thrice      = []retry.Option{retry.WithMaxAttempts(3), retry.WithoutBudget()}
)

func always(err error) []error { return slices.Repeat([]error{err}, 10_000) }

func TestStatementWithoutEffectIsSentAgain(t *testing.T) {
	for name, tc := range map[string]struct {
		faults faults
		steps  string
	}{
		"no connection":            {faults{"connect": {errRefused, driver.ErrBadConn, errors.New("no primary yet")}}, "connect connect connect connect exec"},
		"a pooler with no server":  {faults{"ping": {io.EOF}}, "connect close connect exec"},
		"a conflict":               {faults{"exec": {errConflict}}, "connect exec exec"},
		"a server that is loading": {faults{"exec": {stateError("57P03")}}, "connect exec close connect exec"},
		"a demoted primary":        {faults{"exec": {errReadOnly}}, "connect exec close connect exec"},
	} {
		connected(t, name, setup{faults: tc.faults}, func(t *testing.T, db *sql.DB, s *server) {
			require.NoError(t, exec(t.Context(), db, insert))
			assert.Equal(t, tc.steps, s.only("connect exec close"))
		})
	}
}

func TestLostReply(t *testing.T) {
	everything := retrysql.WithSafeStatements(func(string) bool { return true })
	for _, cause := range []error{driver.ErrBadConn, fmt.Errorf("ora: %w", driver.ErrBadConn), io.EOF, stateError("57P01"), stateError("40003")} {
		f := faults{"exec": {cause}}
		connected(t, "is unknown after "+cause.Error(), setup{faults: f, opts: selects}, func(t *testing.T, db *sql.DB, s *server) {
			err := exec(t.Context(), db, insert)
			require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			require.NotErrorIs(t, err, driver.ErrBadConn)
			require.ErrorContains(t, err, cause.Error())
			assert.Equal(t, 1, s.count("exec"))
		})
	}
	f := faults{"exec": {driver.ErrBadConn}, "query": {driver.ErrBadConn}}
	for name, tc := range map[string]struct {
		setup
		declare func(context.Context) context.Context
	}{
		"the context": {setup{faults: f}, retrysql.Idempotent},
		"the option":  {setup{faults: f, opts: []retrysql.Option{everything}}, plain},
		"the policy":  {setup{faults: f, policy: []retry.Option{retry.WithIdempotent()}}, plain},
	} {
		connected(t, "is repeated on the word of "+name, tc.setup, func(t *testing.T, db *sql.DB, s *server) {
			require.NoError(t, exec(tc.declare(t.Context()), db, insert))
			assert.Equal(t, "connect exec connect exec", s.only("connect exec"))
		})
	}
	connected(t, "to a SELECT is not guessed at", setup{faults: f}, func(t *testing.T, db *sql.DB, s *server) {
		_, err := readAll(t.Context(), db, lookup)
		require.ErrorContains(t, err, "bad connection")
		require.NotErrorIs(t, err, retry.ErrOutcomeUnknown, "it is a read all the same")
		assert.Equal(t, 1, s.count("query"))
	})
	connected(t, "leaves a later rejection in doubt", setup{faults: faults{"exec": {io.EOF, errDuplicate}}, opts: []retrysql.Option{everything}},
		func(t *testing.T, db *sql.DB, _ *server) {
			require.ErrorIs(t, exec(t.Context(), db, insert), retry.ErrOutcomeUnknown)
		})
}

// A driver that works over HTTP answers a ping after a 504 too.
func TestErrorThatNothingRecognises(t *testing.T) {
	errGateway := errors.New("error code 504: upstream timed out")
	teach := retry.WithClassifier(func(error) (retry.Class, time.Duration) { return retry.ClassConflict, 0 })
	for name, policy := range map[string][]retry.Option{"is no refusal": nil, "whatever a classifier says": {teach}} {
		connected(t, name, setup{faults: faults{"exec": {errGateway}}, policy: policy}, func(t *testing.T, db *sql.DB, s *server) {
			err := exec(t.Context(), db, insert)
			require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			require.EqualError(t, err, errGateway.Error())
			assert.Equal(t, "connect exec", s.only("connect exec close"), "and the session is kept")
		})
	}
	connected(t, "loses a session that answers no ping", setup{faults: faults{"exec": {stateError("HY000")}, "ping": {nil, io.EOF}}}, func(t *testing.T, db *sql.DB, s *server) {
		require.ErrorIs(t, exec(t.Context(), db, insert), retry.ErrOutcomeUnknown)
		assert.Equal(t, "connect exec close", s.only("connect exec close"))
	})
	connected(t, "is a read's own", setup{faults: faults{"query": {errGateway}}, opts: selects}, func(t *testing.T, db *sql.DB, _ *server) {
		_, err := readAll(t.Context(), db, lookup)
		assert.Same(t, errGateway, err)
	})
	connected(t, "or a classifier's to judge", setup{faults{"query": {errGateway}}, []retry.Option{teach}, selects}, func(t *testing.T, db *sql.DB, _ *server) {
		_, err := readAll(t.Context(), db, lookup)
		require.NoError(t, err)
	})
	connected(t, "twice from a broken session that answers pings", setup{faults: faults{"query": {io.EOF, io.EOF}}, opts: selects}, func(t *testing.T, db *sql.DB, s *server) {
		_, err := readAll(t.Context(), db, lookup)
		require.NoError(t, err)
		assert.Equal(t, "connect query query close connect query", s.only("connect query close"))
	})
}

func TestLostReplyThatNothingRecognises(t *testing.T) {
	errLost := errors.New("ORA-03113: end-of-file on communication channel")
	for name, next := range map[string][]error{"at the first row of a write": {errLost}, "at a later one": {nil, errLost}} {
		connected(t, name, setup{faults: faults{"next": next}}, func(t *testing.T, db *sql.DB, s *server) {
			_, err := readAll(t.Context(), db, returning)
			require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			require.ErrorIs(t, err, errLost)
			assert.Equal(t, 1, s.count("query"))
		})
	}
	connected(t, "is not presumed of a read", setup{faults: faults{"next": {errFunds}}}, func(t *testing.T, db *sql.DB, _ *server) {
		_, err := readAll(t.Context(), db, lookup)
		assert.Same(t, errFunds, err)
	})
	connected(t, "asks nothing of a Conn with rows open", setup{faults: faults{"exec": {errLost}}}, func(t *testing.T, db *sql.DB, s *server) {
		conn, err := db.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		rows, err := conn.QueryContext(t.Context(), lookup)
		require.NoError(t, err)
		defer rows.Close()
		require.ErrorIs(t, exec(t.Context(), conn, insert), retry.ErrOutcomeUnknown)
		assert.True(t, strings.HasSuffix(s.String(), "next exec"), s.String())
	})
}

func TestWriteThatFailsAfterItsFirstRow(t *testing.T) {
	for name, tc := range map[string]struct {
		text        string
		fault, want error
		queries     int
	}{
		"is run again after a conflict":    {returning, errConflict, nil, 2},
		"is definite after a rejection":    {returning, errDuplicate, errDuplicate, 1},
		"is unknown after a cancellation":  {returning, stateError("57014"), retry.ErrOutcomeUnknown, 1},
		"a procedure's conflict":           {"CALL pay(1)", errConflict, retry.ErrOutcomeUnknown, 1},
		"a procedure's read-only server":   {"CALL pay(1)", errReadOnly, retry.ErrOutcomeUnknown, 1},
		"a procedure's rejection is final": {"CALL pay(1)", errDuplicate, retry.ErrOutcomeUnknown, 1},
	} {
		connected(t, name, setup{faults: faults{"next": {nil, tc.fault}}}, func(t *testing.T, db *sql.DB, s *server) {
			err := retry.Do(t.Context(), func(ctx context.Context) error {
				_, err := readAll(ctx, db, tc.text)
				return err
			}, nil)
			require.ErrorIs(t, err, tc.want)
			assert.Equal(t, tc.want == retry.ErrOutcomeUnknown, errors.Is(err, retry.ErrOutcomeUnknown))
			assert.Equal(t, tc.queries, s.count("query"))
		})
	}
}

func TestRefusalDoesNotUndoAScript(t *testing.T) {
	for _, text := range []string{insert + "; " + insert, "CALL pay(1)", "DO $$ BEGIN COMMIT; END $$", "CREATE INDEX CONCURRENTLY IF NOT EXISTS i ON t (n)"} {
		eager := []retry.Option{retry.WithRetryIf(func(error) bool { return true })}
		connected(t, text, setup{faults: faults{"exec": {errConflict, errDuplicate, errDuplicate}}, policy: eager}, func(t *testing.T, db *sql.DB, s *server) {
			require.ErrorIs(t, exec(t.Context(), db, text), retry.ErrOutcomeUnknown)
			err := exec(t.Context(), db, text)
			require.EqualError(t, err, errDuplicate.Error())
			require.ErrorIs(t, err, errDuplicate)
			assert.False(t, retry.HadNoEffect(err))
			err = retry.Do(t.Context(), func(ctx context.Context) error { return retry.Transient(exec(ctx, db, text)) }, nil)
			require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			assert.Equal(t, 3, s.count("exec"))
		})
	}
}

func TestRows(t *testing.T) {
	connected(t, "are asked for again before the first", setup{faults: faults{"next": {errConflict, driver.ErrBadConn}}, opts: selects}, func(t *testing.T, db *sql.DB, s *server) {
		got, err := readAll(t.Context(), db, lookup)
		require.NoError(t, err)
		assert.Equal(t, []int{1, 2}, got)
		assert.Equal(t, 3, s.count("query"))
	})
	for text, unknown := range map[string]bool{lookup: false, returning: true} {
		connected(t, "and never after it: "+text, setup{faults: faults{"next": {nil, driver.ErrBadConn}}, opts: selects}, func(t *testing.T, db *sql.DB, s *server) {
			got, err := readAll(t.Context(), db, text)
			require.ErrorContains(t, err, "bad connection")
			assert.Equal(t, unknown, errors.Is(err, retry.ErrOutcomeUnknown))
			assert.Equal(t, []int{1}, got)
			assert.Equal(t, "query close", s.only("query close"))
		})
	}
}

func TestAttemptTimeout(t *testing.T) {
	hasty := []retry.Option{retry.WithAttemptTimeout(time.Second)}
	connected(t, "ends a dial and a read", setup{faults{"connect": {errHang}, "query": {errHang}}, hasty, selects}, func(t *testing.T, db *sql.DB, _ *server) {
		rows, err := db.QueryContext(t.Context(), lookup)
		require.NoError(t, err)
		for range 2 {
			require.True(t, rows.Next(), "rows outlive it")
			time.Sleep(time.Hour)
		}
		require.NoError(t, rows.Close())
	})
	connected(t, "leaves a write unknown", setup{faults: faults{"exec": {errHang}}, policy: hasty}, func(t *testing.T, db *sql.DB, _ *server) {
		err := exec(t.Context(), db, insert)
		require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, context.Canceled)
	})
	connected(t, "is no limit on a transaction", setup{policy: hasty}, func(t *testing.T, db *sql.DB, _ *server) {
		tx, err := db.Begin()
		require.NoError(t, err)
		time.Sleep(time.Hour)
		require.NoError(t, exec(t.Context(), tx, insert))
		require.NoError(t, tx.Commit())
	})
}

func TestWhatAnEnclosingDoTakesForAWrite(t *testing.T) {
	query := func(text string) func(context.Context, *sql.DB) error {
		return func(ctx context.Context, db *sql.DB) error {
			_, err := readAll(ctx, db, text)
			return err
		}
	}
	transaction := func(opts *sql.TxOptions, end func(*sql.Tx) error) func(context.Context, *sql.DB) error {
		return func(ctx context.Context, db *sql.DB) error {
			tx, err := db.BeginTx(ctx, opts)
			if err != nil {
				return err
			}
			return errors.Join(exec(ctx, tx, insert), end(tx))
		}
	}
	for name, tc := range map[string]struct {
		step   func(context.Context, *sql.DB) error
		writes bool
	}{
		"an Exec":             {func(ctx context.Context, db *sql.DB) error { return exec(ctx, db, insert) }, true},
		"an idempotent one":   {func(ctx context.Context, db *sql.DB) error { return exec(retrysql.Idempotent(ctx), db, insert) }, false},
		"a Query":             {query(lookup), false},
		"one that inserts":    {query(returning), true},
		"one that calls":      {query("CALL pay(1)"), true},
		"one that executes":   {query("EXEC pay 1"), true},
		"one of a script":     {query(lookup + "; TRUNCATE t"), true},
		"one of another kind": {query("REPLACE t VALUES (1) RETURNING n"), true},
		"an Exec of a SELECT": {func(ctx context.Context, db *sql.DB) error { return exec(ctx, db, "SELECT pay(1)") }, true},
		"a COMMIT":            {transaction(nil, (*sql.Tx).Commit), true},
		"a read-only COMMIT":  {transaction(readOnly, (*sql.Tx).Commit), false},
		"a ROLLBACK":          {transaction(nil, (*sql.Tx).Rollback), false},
	} {
		connected(t, name, setup{}, func(t *testing.T, db *sql.DB, _ *server) {
			err := thenFail(t.Context(), func(ctx context.Context) error { return tc.step(ctx, db) })
			assert.Equal(t, tc.writes, errors.Is(err, retry.ErrOutcomeUnknown), "%v", err)
			assert.Equal(t, tc.writes, err != nil, "%v", err)
		})
	}
}

func TestSessionIsNotSwapped(t *testing.T) {
	connected(t, "on a Conn", setup{faults: faults{"exec": {nil, errConflict, errReadOnly, driver.ErrBadConn}}}, func(t *testing.T, db *sql.DB, s *server) {
		conn, err := db.Conn(t.Context())
		require.NoError(t, err)
		require.NoError(t, exec(t.Context(), conn, "BEGIN"))
		assert.Equal(t, errConflict, exec(t.Context(), conn, insert))
		assert.Equal(t, errReadOnly, exec(t.Context(), conn, insert))
		require.ErrorIs(t, exec(t.Context(), conn, insert), retry.ErrOutcomeUnknown)
		require.NoError(t, conn.Close())
		assert.Equal(t, "connect exec exec exec exec close", s.only("connect exec close"))
	})
	for name, errs := range map[string][]error{"lost after a statement": {nil, driver.ErrBadConn}, "a conflict": {errConflict}, "demoted after a statement": {nil, errReadOnly}} {
		connected(t, "in a transaction: "+name, setup{faults: faults{"exec": errs}}, func(t *testing.T, db *sql.DB, s *server) {
			tx, err := db.Begin()
			require.NoError(t, err)
			for _, want := range errs {
				assert.Equal(t, want, exec(retrysql.Idempotent(t.Context()), tx, insert))
			}
			require.NoError(t, tx.Rollback())
			assert.Equal(t, 1, s.count("connect"))
		})
	}
}

func TestTransactionOnTheConnector(t *testing.T) {
	byHand := func(ctx context.Context, db *sql.DB) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		if err := exec(ctx, tx, insert); err != nil {
			return errors.Join(err, tx.Rollback())
		}
		return tx.Commit()
	}
	const shown = "connect begin exec commit rollback close"
	for name, tc := range map[string]struct {
		faults faults
		steps  string
		err    error
	}{
		"BEGIN is retried": {faults{"begin": {driver.ErrBadConn, errReadOnly}}, "connect begin close connect begin close connect begin exec commit", nil},
		"an empty one moves off a demoted primary": {
			faults{"exec": {errReadOnly}, "connect": {nil, errRefused}}, "connect begin exec rollback close connect connect begin exec commit", nil,
		},
		"or off a lost connection":  {faults{"exec": {driver.ErrBadConn}}, "connect begin exec rollback close connect begin exec commit", nil},
		"and not off a replica":     {faults{"exec": always(errReadOnly)}, "connect begin exec rollback close connect begin exec rollback close", errReadOnly},
		"and then only":             {faults{"exec": {errReadOnly, errConflict}}, "connect begin exec rollback close connect begin exec rollback", errConflict},
		"a lost COMMIT":             {faults{"commit": {driver.ErrBadConn}}, "connect begin exec commit close", retry.ErrOutcomeUnknown},
		"a COMMIT that is rejected": {faults{"commit": {errConflict}}, "connect begin exec commit", errConflict},
	} {
		connected(t, name, setup{faults: tc.faults}, func(t *testing.T, db *sql.DB, s *server) {
			require.ErrorIs(t, byHand(t.Context(), db), tc.err)
			assert.Equal(t, tc.steps, s.only(shown))
		})
	}
}

func TestScriptThatCommitsAndBeginsAgain(t *testing.T) {
	connected(t, "is not rerun", setup{faults: faults{"exec": {errConflict}}}, func(t *testing.T, db *sql.DB, s *server) {
		err := retrysql.InTx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
			return exec(ctx, tx, insert+"; commit; begin; "+insert)
		}, nil)
		require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
		assert.Equal(t, 1, s.count("exec"))
	})
}

func TestReadOnlyServer(t *testing.T) {
	window := append([]error{nil}, slices.Repeat([]error{errReadOnly}, 4)...)
	connected(t, "is waited for once it has taken a write", setup{faults: faults{"exec": window}}, func(t *testing.T, db *sql.DB, _ *server) {
		require.NoError(t, exec(t.Context(), db, insert))
		require.NoError(t, exec(t.Context(), db, insert))
	})
	connected(t, "unless the session may have settings of its own", setup{faults: faults{"exec": window}}, func(t *testing.T, db *sql.DB, s *server) {
		require.NoError(t, exec(t.Context(), db, "SET default_transaction_read_only = on"))
		assert.Equal(t, errReadOnly, exec(t.Context(), db, insert))
		assert.Equal(t, "connect exec exec", s.only("connect exec close"))
	})
	virtual(t, "but not by a read-only transaction", faults{"exec": {errReadOnly}}, func(t *testing.T, db *sql.DB, _ *fake) {
		assert.Equal(t, errReadOnly, retrysql.InTx(t.Context(), db, readOnly, write, nil))
	})
}

func TestWhatProvesThatADatabaseTakesWrites(t *testing.T) {
	inTx := func(ctx context.Context, db *sql.DB, text string, p *retry.Policy) error {
		return retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error { return exec(ctx, tx, text) }, p)
	}
	ways := map[string]func(context.Context, *sql.DB, string, *retry.Policy) error{
		"InTx": inTx,
		"Exec": func(ctx context.Context, db *sql.DB, text string, _ *retry.Policy) error { return exec(ctx, db, text) },
		"Query": func(ctx context.Context, db *sql.DB, text string, _ *retry.Policy) error {
			_, err := readAll(ctx, db, text)
			return err
		},
	}
	for text, proves := range map[string]bool{lookup: false, returning: true, "CALL pay(1)": false} {
		for name, run := range ways {
			connected(t, name+" of "+text, setup{}, func(t *testing.T, db *sql.DB, s *server) {
				p, err := retrysql.NewPolicy()
				require.NoError(t, err)
				require.NoError(t, run(t.Context(), db, text, p))
				db.SetMaxIdleConns(0) // a session that has run a procedure would not be replaced
				s.fail("exec", slices.Repeat([]error{nil, errReadOnly}, 4)...)
				err = retrysql.InTx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
					require.NoError(t, exec(ctx, tx, lookup)) // so that the waiting falls to InTx
					return exec(ctx, tx, insert)
				}, p)
				assert.Equal(t, proves, err == nil, "%v", err)

				s.fail("exec", slices.Repeat([]error{errReadOnly}, 4)...)
				err = exec(t.Context(), db, insert)
				assert.Equal(t, proves, err == nil, "%v", err)
			})
		}
	}
}

func TestNothingMultiplies(t *testing.T) {
	for _, step := range []string{"connect", "begin"} {
		connected(t, "InTx and "+step, setup{faults: faults{step: always(driver.ErrBadConn)}, policy: thrice}, func(t *testing.T, db *sql.DB, s *server) {
			require.ErrorIs(t, retrysql.InTx(t.Context(), db, nil, write, retry.MustNew(thrice...)), retry.ErrMaxAttempts)
			assert.Equal(t, 3, s.count(step))
		})
	}
	connected(t, "database/sql and a read", setup{faults{"query": always(driver.ErrBadConn)}, thrice, selects}, func(t *testing.T, db *sql.DB, s *server) {
		_, err := readAll(t.Context(), db, lookup)
		require.ErrorIs(t, err, retry.ErrMaxAttempts)
		assert.Equal(t, 3, s.count("query"))
	})
	connected(t, "a read and its connecting", setup{faults{"query": {driver.ErrBadConn}, "connect": append([]error{nil}, always(driver.ErrBadConn)...)}, thrice, selects},
		func(t *testing.T, db *sql.DB, s *server) {
			_, err := readAll(t.Context(), db, lookup)
			require.ErrorIs(t, err, retry.ErrMaxAttempts)
			assert.Equal(t, "connect query connect connect", s.only("connect query"))
		})
}

func TestPreparedStatementFollowsTheSession(t *testing.T) {
	connected(t, "is prepared again", setup{faults: faults{"prepare": {driver.ErrBadConn}, "exec": {errReadOnly}}}, func(t *testing.T, db *sql.DB, s *server) {
		st, err := db.Prepare(insert)
		require.NoError(t, err)
		defer st.Close()
		for range 2 {
			_, err = st.Exec()
			require.NoError(t, err)
		}
		assert.Equal(t, "connect prepare connect prepare exec connect prepare exec exec", s.only("connect prepare exec"))
		_, err = st.Exec(1)
		require.EqualError(t, err, "sql: expected 0 arguments, got 1")
	})
}

func TestFullPool(t *testing.T) {
	connected(t, "keeps its limit, and each caller's deadline", setup{faults: faults{"connect": always(errRefused)}}, func(t *testing.T, db *sql.DB, s *server) {
		db.SetMaxOpenConns(2)
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				assert.Error(t, exec(ctx, db, insert))
			})
		}
		wg.Wait()
		dials := s.count("connect")
		time.Sleep(time.Minute)
		assert.Equal(t, dials, s.count("connect"), "nothing goes on dialling for callers that have left")

		time.AfterFunc(5*time.Second, func() { s.fail("connect") })
		for range 10 {
			wg.Go(func() { assert.NoError(t, exec(t.Context(), db, insert)) })
		}
		wg.Wait()
		assert.LessOrEqual(t, s.most, 2)
	})
}

func TestNilPolicyHasOneBudget(t *testing.T) {
	connected(t, "for a connector", setup{faults: faults{"connect": always(errRefused)}}, func(t *testing.T, db *sql.DB, s *server) {
		var wg sync.WaitGroup
		for range 200 {
			wg.Go(func() { assert.Error(t, db.Ping()) })
		}
		wg.Wait()
		assert.Less(t, s.count("connect"), 2*200, "alone, each would dial a dozen times")
	})
}

func TestIdleSession(t *testing.T) {
	connected(t, "is tried before a write, and reset for each holder", setup{opts: selects}, func(t *testing.T, db *sql.DB, s *server) {
		require.NoError(t, exec(t.Context(), db, insert))
		require.NoError(t, exec(t.Context(), db, insert))
		time.Sleep(time.Minute)
		s.fail("ping", driver.ErrBadConn)
		require.NoError(t, exec(t.Context(), db, insert))
		s.fail("reset", driver.ErrBadConn)
		require.NoError(t, exec(t.Context(), db, lookup))
		assert.Equal(t, "connect ping exec reset exec reset ping close connect ping exec reset close connect exec", s.String())
	})
}

func TestRaw(t *testing.T) {
	connected(t, "reaches the driver's connection", setup{}, func(t *testing.T, db *sql.DB, s *server) {
		require.NoError(t, db.Ping())
		s.fail("reset", driver.ErrBadConn)
		conn, err := db.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, retrysql.Raw(t.Context(), conn, func(driverConn any) error {
			assert.IsType(t, new(session), driverConn)
			return nil
		}))
		s.fail("exec", errReadOnly)
		assert.Equal(t, errReadOnly, exec(t.Context(), conn, insert), "which pins it")
		require.EqualError(t, retrysql.Raw(t.Context(), conn, nil), "retrysql: fn is nil")
		require.EqualError(t, retrysql.Raw(t.Context(), nil, nil), "retrysql: conn is nil")
	})
}

func TestBadConnectorArguments(t *testing.T) {
	for want, c := range map[string]driver.Connector{
		"retrysql: connector is nil":                               retrysql.NewConnector((*server)(nil), nil),
		"retrysql: WithReceiptRetention(1ms): must be at least 1s": retrysql.NewConnector(new(server), nil, retrysql.WithReceiptRetention(time.Millisecond)),
		"retrysql: WithReceiptRetention needs WithReceipts":        retrysql.NewConnector(new(server), nil, retrysql.WithReceiptRetention(time.Hour)),
		"retrysql: option 1 is nil":                                retrysql.NewConnector(new(server), nil, nil),
		"retrysql: WithSafeStatements(nil): must not be nil":       retrysql.NewConnector(new(server), nil, retrysql.WithSafeStatements(nil)),
	} {
		db := sql.OpenDB(c)
		require.EqualError(t, db.Ping(), want)
		require.NoError(t, db.Close())
	}
	_, err := retrysql.Open("absent", "", nil)
	require.ErrorContains(t, err, `unknown driver "absent"`)
	_, err = retrysql.Open("absent", "", nil, nil)
	require.EqualError(t, err, "retrysql: option 1 is nil")
}

func TestSelects(t *testing.T) {
	for _, text := range []string{
		"SELECT 1", " (select 1) union (select 2);\n", "-- name: Get :one\nSELECT * FROM t WHERE a = $1 FOR NO KEY UPDATE; -- done",
		"/* app=x */ WITH r AS (SELECT 1) SELECT updated_at, \"delete\", `n` FROM r", "SELECT 'a; DELETE', 'it''s'", "SHOW TABLES",
		"SELECT data #> '{a}', tags[1] FROM t", "-- a\r\nVALUES (1)",
	} {
		assert.True(t, retrysql.Selects(text), text)
		assert.True(t, retrysql.Selects(strings.ToLower(text)), text)
	}
	for _, text := range []string{
		"", ";", "-- SELECT", "INSERT INTO t SELECT 1", "SELECT 1; DROP TABLE t", "SELECT * INTO copy FROM t", "EXPLAIN ANALYZE DELETE FROM t",
		"WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone", "WITH r AS (SELECT 1) UPDATE t SET n = 1", "selection",
		// One dialect or another runs the second statement of each.
		`SELECT '\''; DROP TABLE t; -- '`, `SELECT '\'; DROP TABLE t; -- '`, "SELECT $$'$$; DROP TABLE t; -- '", "SELECT 1 # '\n; DROP TABLE t; -- '",
		"SELECT 1 --1; DROP TABLE t", "SELECT 1 /*! ; DROP TABLE t */", "SELECT 1 /* /* */ ' */; DROP TABLE t; -- '", "SELECT [']; DROP TABLE t; -- '",
		"SELECT 1 -- \r; DROP TABLE t",
	} {
		assert.False(t, retrysql.Selects(text), text)
	}
}

func TestCloseEndsTheCallsThatWait(t *testing.T) {
	for name, call := range map[string]func(context.Context, *sql.DB) error{
		"a statement": func(ctx context.Context, db *sql.DB) error { return exec(ctx, db, insert) },
		"InTx": func(ctx context.Context, db *sql.DB) error {
			return retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error { return exec(ctx, tx, insert) },
				retry.MustNew(retry.WithBackoff(retry.Constant(time.Hour)), retry.WithJitter(retry.NoJitter)))
		},
	} {
		for fault, f := range map[string]faults{"an outage": {"connect": always(errRefused)}, "a conflict": {"exec": always(errConflict)}} {
			patient := []retry.Option{retry.WithMaxElapsed(time.Hour), retry.WithBackoff(retry.Constant(time.Minute)), retry.WithJitter(retry.NoJitter)}
			connected(t, name+" in "+fault, setup{faults: f, policy: patient}, func(t *testing.T, db *sql.DB, s *server) {
				start := time.Now()
				time.AfterFunc(time.Second, func() { assert.NoError(t, db.Close()) })
				err := call(t.Context(), db)
				require.ErrorContains(t, err, "database is closed")
				assert.True(t, retry.HadNoEffect(err))
				assert.Equal(t, time.Second, time.Since(start))
				assert.LessOrEqual(t, s.count("exec"), 1)
			})
		}
	}
}

func TestNoTextIsHeld(t *testing.T) {
	inUse := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	connected(t, "with the dump that it was cut from", setup{}, func(t *testing.T, db *sql.DB, _ *server) {
		before := inUse()
		for i := range 10 {
			short := fmt.Sprintf("INSERT INTO t VALUES (%d)", i)
			dump := short + strings.Repeat(" ", 20<<20)
			require.NoError(t, exec(t.Context(), db, dump[:len(short)]))
		}
		assert.Less(t, inUse(), before+10<<20)
	})
}

func TestTheConnectorsOwnPolicy(t *testing.T) {
	given := retry.MustNew()
	assert.Same(t, given, retrysql.ConnectorPolicy(retrysql.NewConnector(new(server), given)))
	assert.Nil(t, retrysql.ConnectorPolicy(new(server)))
	assert.Nil(t, retrysql.PolicyOf(nil))
	synctest.Test(t, func(t *testing.T) {
		c := retrysql.NewConnector(&server{fake: fake{faults: faults{"connect": always(errRefused)}}}, nil)
		db := sql.OpenDB(c)
		defer db.Close()
		for range 50 {
			go func() { _ = db.Ping() }()
		}
		time.Sleep(10 * time.Second)
		assert.Positive(t, retrysql.ConnectorPolicy(c).Budget().State().Waiting)
	})
}

func TestDrainEndsTheCallsThatWait(t *testing.T) {
	connected(t, "at BEGIN within InTx too", setup{faults: faults{"connect": always(errRefused)}}, func(t *testing.T, db *sql.DB, _ *server) {
		ctx, drain := retry.Drainable(t.Context())
		start := time.Now()
		time.AfterFunc(time.Second, drain)
		var wg sync.WaitGroup
		wg.Go(func() { assert.ErrorIs(t, exec(ctx, db, insert), retry.ErrDraining) })
		wg.Go(func() { assert.ErrorIs(t, retrysql.InTx(ctx, db, nil, write, nil), retry.ErrDraining) })
		wg.Wait()
		assert.Equal(t, time.Second, time.Since(start))
	})
}

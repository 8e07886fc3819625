package mssql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/XSAM/otelsql"
	"github.com/golang-sql/sqlexp"
	mssqldb "github.com/microsoft/go-mssqldb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/retrysql"
)

// A rig is a new server, and the driver's connector for it.
type rig struct {
	*server
	t         *testing.T
	connector driver.Connector
	policy    *retry.Policy
}

func newRig(t *testing.T, traced bool) rig {
	s := newServer(t)
	d := driver.Driver(new(mssqldb.Driver))
	if traced {
		d = otelsql.WrapDriver(d)
	}
	c, err := d.(driver.DriverContext).OpenConnector(s.dsn)
	require.NoError(t, err)
	return rig{s, t, c, retry.MustNew(retry.WithBackoff(retry.Constant(0)), retry.WithMaxAttempts(4))}
}

func bothWays(t *testing.T, name string, test func(t *testing.T, traced bool)) {
	t.Run(name+"/bare", func(t *testing.T) { test(t, false) })
	t.Run(name+"/traced", func(t *testing.T) { test(t, true) })
}

// open returns a pool, through retrysql's connector or not.
func (r rig) open(retrying bool) *sql.DB {
	c := r.connector
	if retrying {
		c = retrysql.NewConnector(c, r.policy, retrysql.WithSafeStatements(retrysql.Selects))
	}
	db := sql.OpenDB(c)
	r.t.Cleanup(func() { _ = db.Close() })
	return db
}

// An outcome is how a call ends.
type outcome string

const (
	succeeds outcome = "succeeds"
	refused  outcome = "has no effect"
	unknown  outcome = "has an unknown outcome"
)

func assertOutcome(t *testing.T, want outcome, err error) {
	t.Helper()
	switch want {
	case succeeds:
		assert.NoError(t, err)
	case unknown:
		assert.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	case refused:
		assert.ErrorAs(t, err, new(mssqldb.Error))
		assert.NotErrorIs(t, err, retry.ErrOutcomeUnknown)
	}
}

const update = "UPDATE a SET n = n + 1"

func TestStatements(t *testing.T) {
	halfway := []script{{write, deadlock}, {write, write}}
	for _, tt := range []struct {
		name, text   string
		scripts      []script
		want         outcome
		sent, writes int
	}{
		{"a deadlock", update, []script{{deadlock}, {write}}, succeeds, 2, 1},
		{"a lock timeout", update, []script{{lockTimeout}, {write}}, succeeds, 2, 1},
		{"a database that only reads for now", update, []script{{fail(3906, 16)}, {write}}, succeeds, 2, 1},
		{"a duplicate key", update, []script{{fail(2627, 14)}, {write}}, refused, 1, 0},
		{"NOWAIT", "UPDATE a WITH (NOWAIT) SET n = 1", []script{{lockTimeout}, {write}}, refused, 1, 0},
		{"a name that looks like more", "UPDATE [a]] UPDATE b] SET n = 1", []script{{deadlock}, {write}}, succeeds, 2, 1},
		{"the lost reply to a write", update, []script{{write, hangUp}, {write}}, unknown, 1, 1},
		{"the lost reply to a read", "SELECT n FROM a", []script{{hangUp}, {rows(1)}}, succeeds, 2, 0},
		{"the lost reply to a read and a write", "SELECT n FROM a " + update, []script{{write, hangUp}, {write}}, unknown, 1, 1},
		{"a procedure by its bare name", "transfer", halfway, unknown, 1, 1},
		{"a procedure by a name in brackets", "[dbo].[update]", halfway, unknown, 1, 1},
		{"a procedure after a query", "SELECT 1 EXEC transfer", halfway, unknown, 1, 1},
		{"two writes with no semicolon", update + " UPDATE b SET n = 1", halfway, unknown, 1, 1},
		{"a write and a query with no semicolon", "INSERT a VALUES (1) SELECT n FROM b", halfway, unknown, 1, 1},
		{"a batch that breaks a key halfway", update + " INSERT b VALUES (1)", []script{{write, fail(2627, 14)}}, unknown, 1, 1},
	} {
		for how, send := range map[string]func(*sql.DB, string) error{
			"Exec":              func(db *sql.DB, text string) error { _, err := db.Exec(text); return err },
			"Exec with a value": func(db *sql.DB, text string) error { _, err := db.Exec(text, 1); return err },
			"Query":             func(db *sql.DB, text string) error { _, err := drain(db.Query(text)); return err },
		} {
			bothWays(t, tt.name+"/"+how, func(t *testing.T, traced bool) {
				r := newRig(t, traced)
				r.on(tt.text, tt.scripts...)
				assertOutcome(t, tt.want, send(r.open(true), tt.text))
				assert.Equal(t, tt.sent, r.tally().sent(tt.text))
				assert.Equal(t, tt.writes, r.tally().writes)
			})
		}
	}
}

// drain returns the numbers in each result set.
func drain(rows *sql.Rows, err error) (sets [][]int, _ error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for more := true; more; more = rows.NextResultSet() {
		sets = append(sets, numbers(rows))
	}
	return sets, rows.Err()
}

func numbers(rows *sql.Rows) (all []int) {
	for n := 0; rows.Next() && rows.Scan(&n) == nil; {
		all = append(all, n)
	}
	return all
}

func TestInTx(t *testing.T) {
	const second = "UPDATE b SET n = n + 1"
	for _, tt := range []struct {
		name, text     string
		scripts        []script
		commits        []script
		want           outcome
		begins, writes int
	}{
		{"a deadlock", second, []script{{deadlock}, {write}}, nil, succeeds, 2, 2},
		{"a lock timeout", second, []script{{lockTimeout}, {write}}, nil, succeeds, 2, 2},
		{"a lost connection", second, []script{{hangUp}, {write}}, nil, succeeds, 2, 2},
		{"a duplicate key", second, []script{{fail(2627, 14)}}, nil, refused, 1, 0},
		{"a COMMIT by SQL, and a lock timeout", "COMMIT " + second, []script{{commit, lockTimeout}}, nil, unknown, 1, 1},
		{"a lost COMMIT", second, []script{{write}}, []script{{commit, hangUp}}, unknown, 1, 2},
		{"a failed validation at COMMIT", second, []script{{write}}, []script{{rollback, fail(41305, 16)}, {commit}}, succeeds, 2, 2},
	} {
		for _, retrying := range []bool{true, false} {
			bothWays(t, fmt.Sprintf("%s/connector=%t", tt.name, retrying), func(t *testing.T, traced bool) {
				r := newRig(t, traced)
				r.on(update, script{write})
				r.on(tt.text, tt.scripts...)
				if tt.commits != nil {
					r.on("COMMIT", tt.commits...)
				}
				assertOutcome(t, tt.want, updateAnd(r, retrying, tt.text))
				assert.Equal(t, tt.begins, r.tally().sent("BEGIN"))
				assert.Equal(t, tt.writes, r.tally().writes)
			})
		}
	}
}

func updateAnd(r rig, retrying bool, text string) error {
	return retrysql.InTx(r.t.Context(), r.open(retrying), nil, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, update)
		if err == nil {
			_, err = tx.ExecContext(ctx, text)
		}
		return err
	}, r.policy)
}

func TestOnlyTheTextsTellXactAbortFromACommit(t *testing.T) {
	const insert = "INSERT b VALUES (1)"
	for retrying, want := range map[bool]outcome{true: refused, false: unknown} {
		bothWays(t, fmt.Sprint("connector=", retrying), func(t *testing.T, traced bool) {
			r := newRig(t, traced)
			r.on(update, script{write})
			r.on(insert, script{rollback, fail(2627, 14)})
			assertOutcome(t, want, updateAnd(r, retrying, insert))
		})
	}
}

func TestInTxIsNotRerunAfterAProcedureThatMayHaveCommitted(t *testing.T) {
	for name, steps := range map[string]script{"a deadlock": {commit, deadlock}, "a new transaction": {commit, begin, lockTimeout}} {
		bothWays(t, name, func(t *testing.T, traced bool) {
			r := newRig(t, traced)
			r.on(update, script{write})
			r.on("transfer", steps)
			assertOutcome(t, unknown, updateAnd(r, true, "transfer"))
			assert.Equal(t, 1, r.tally().writes)
		})
	}
}

func TestQuestions(t *testing.T) {
	bothWays(t, "InTx", func(t *testing.T, traced bool) {
		r, ctx := newRig(t, traced), t.Context()
		r.on(update, script{lockTimeout}, script{deadlock})
		db := r.open(false)
		assert.Equal(t, dialect.SQLServer, dialect.Identify(ctx, dialect.On(db)))
		assert.Equal(t, dialect.No, dialect.SQLServer.InTx(ctx, dialect.On(db)))
		tx, err := db.Begin()
		require.NoError(t, err)
		for _, open := range []dialect.Answer{dialect.Yes, dialect.No} {
			_, err = tx.Exec(update)
			assert.Equal(t, open, dialect.SQLServer.InTx(ctx, dialect.On(tx)))
			assert.Equal(t, dialect.Yes, dialect.SQLServer.Undo(ctx, dialect.On(tx), "", err))
		}
		assert.NoError(t, tx.Rollback())
	})
}

// messageLoop follows sqlexp's protocol, in which the caller reads the rows in step
// with a short queue of messages.
func messageLoop(ctx context.Context, db *sql.DB, text string) (log []string) {
	messages := new(sqlexp.ReturnMessage)
	rows, err := db.QueryContext(ctx, text, messages)
	if err != nil {
		return []string{err.Error()}
	}
	defer rows.Close()
	for more := true; more; {
		switch m := messages.Message(ctx).(type) {
		case sqlexp.MsgNext:
			log = append(log, fmt.Sprint(numbers(rows)))
		case sqlexp.MsgNextResultSet:
			more = rows.NextResultSet()
		default:
			log = append(log, fmt.Sprint(m))
		}
	}
	return append(log, fmt.Sprint(rows.Err()))
}

func TestTheConnectorIsTheBareDriver(t *testing.T) {
	twentyPrints := tokens(slices.Repeat(message(0, 0, "working"), 20))
	query := func(ctx context.Context, db *sql.DB, text string) []string {
		return []string{fmt.Sprint(drain(db.QueryContext(ctx, text)))}
	}
	outputs := func(ctx context.Context, db *sql.DB, text string) []string {
		var (
			total  int
			status mssqldb.ReturnStatus
		)
		sets, err := drain(db.QueryContext(ctx, text, sql.Named("total", sql.Out{Dest: &total}), &status))
		return []string{fmt.Sprint(sets, total, status, err)}
	}
	for _, tt := range []struct {
		name, text string
		script     script
		use        func(context.Context, *sql.DB, string) []string
		shows      string
	}{
		{"messages of a write and rows", update + "; SELECT n FROM a", script{write, rows(1, 2)}, messageLoop, "[1 2]"},
		{"many messages before the rows", "report", script{twentyPrints, rows(1, 2)}, messageLoop, "[1 2]"},
		{"many messages before the rows of a read", "SELECT n FROM a", script{twentyPrints, rows(1, 2)}, messageLoop, "[1 2]"},
		{"an error among the messages", "report", script{rows(1), fail(8134, 16)}, messageLoop, "{mssql: refused (8134)}"},
		{"result sets, the first empty", "SELECT n FROM a SELECT n FROM b", script{rows(), rows(1), rows(2, 3)}, query, "[[] [1] [2 3]] <nil>"},
		{"an error after rows", "SELECT 1 / n FROM a", script{rows(1), fail(8134, 16)}, query, "[[1]] mssql: refused (8134)"},
		{"outputs", "report", script{rows(1), tokens(returnStatus(7), returnValue("@total", 42))}, outputs, "[[1]] 42 7 <nil>"},
	} {
		bothWays(t, tt.name, func(t *testing.T, traced bool) {
			observe := func(retrying bool) ([]string, tally) {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				r := newRig(t, traced)
				r.on(tt.text, tt.script)
				db := r.open(retrying)
				require.NoError(t, db.Ping()) // or the connector would, before the session's first write
				return append(tt.use(ctx, db, tt.text), tt.use(ctx, db, tt.text)...), r.tally()
			}
			want, wantTally := observe(false)
			require.Contains(t, want, tt.shows)
			got, gotTally := observe(true)
			assert.Equal(t, want, got)
			if strings.Contains(tt.shows, "refused") { // after a failure it may ask
				wantTally.requests, gotTally.requests = nil, nil
			}
			assert.Equal(t, wantTally, gotTally, "what the server saw")
		})
	}
}

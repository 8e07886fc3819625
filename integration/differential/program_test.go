//go:build unix

package differential

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/retry/retry/internal/dialect"
)

type step struct {
	name string
	do   func(*machine)
	racy bool // it cancels something under way, which drivers do in the background
}

// A vocabulary is what programs say to one kind of database. Each ? is an argument.
type vocabulary struct {
	serial     string // the type of a key that numbers itself
	statements []string
	settings   []string
	state      string // a query for the state of the session
	lastReply  string // and for what it keeps of its last statement, which the questions after a failure replace
	slow       string // a query that takes some tenths of a second
}

const (
	wholeTable = "SELECT id, n, s FROM t ORDER BY id"
	twoResults = "SELECT 1; SELECT n FROM t ORDER BY id"
)

var anywhere = []string{
	wholeTable, "SELECT n FROM t WHERE id = ?", "SELECT n FROM t WHERE id < 0", "SELECT count(*) FROM t WHERE s = ?",
	"SELECT count(*) FROM scratch", "INSERT INTO t (n, s) VALUES (?, ?)", "INSERT INTO t (n) VALUES (7)", "UPDATE t SET n = n + 1 WHERE id = ?",
	"UPDATE t SET n = n + 1", "DELETE FROM t WHERE id = ?", "DELETE FROM t", "INSERT INTO t (n) VALUES (8) RETURNING id",
	"INSERT INTO t (id, n) VALUES (1, 0)", "UPDATE t SET n = NULL", "SELECT nothing_here FROM t", "SELEC 1",
	twoResults, "UPDATE t SET n = n + 1; SELECT n FROM t ORDER BY id", "UPDATE t SET n = n + 1; UPDATE t SET n = NULL",
	"CREATE TEMPORARY TABLE scratch (n int)", "INSERT INTO scratch VALUES (1)", "CREATE TABLE IF NOT EXISTS t (n int)",
	"BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT a", "ROLLBACK TO SAVEPOINT a", "RELEASE SAVEPOINT a",
}

var vocabularies = map[dialect.Dialect]vocabulary{
	dialect.PostgreSQL: {
		serial: "serial",
		statements: []string{
			"SELECT 6 / (2 - i) FROM generate_series(1, 3) i", "SELECT 1 / (1 - i) FROM generate_series(1, 3) i", "SELECT lastval()",
			"SELECT n FROM t WHERE id = ANY(?) ORDER BY id", "SELECT 1.5::numeric(4, 2), 'a'::varchar(3), '2020-01-02'::date, '\\x01'::bytea",
			"DO $$ BEGIN UPDATE t SET n = n + 1; RAISE 'no'; END $$", "SELECT n FROM t ORDER BY id FOR UPDATE NOWAIT", "COMMIT AND CHAIN", "-- nothing",
			"INSERT INTO t (n, s) VALUES (1, 'twice'), (2, 'twice') RETURNING n",
		},
		settings: []string{
			"SET application_name = 'a'", "SET LOCAL application_name = 'b'", "RESET ALL", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
			"SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY", "SET default_transaction_read_only = off", "SET TRANSACTION READ ONLY",
		},
		state: `SELECT current_setting('application_name'), current_setting('transaction_read_only'), current_setting('transaction_isolation')`,
		slow:  "SELECT count(*) FROM pg_sleep(0.2)",
	},
	dialect.MySQL: {
		serial: "int AUTO_INCREMENT",
		statements: []string{
			"SELECT (SELECT n FROM t b WHERE b.id <= a.id) FROM t a ORDER BY id", "SELECT 1 / 0",
			"SELECT CAST(1.5 AS decimal(4, 2)), CAST('2020-01-02' AS date), x'01'", "SELECT n FROM t ORDER BY id FOR UPDATE NOWAIT",
			"CALL report()", "CALL fails()", "INSERT IGNORE INTO t (id, n) VALUES (1, 0)",
		},
		settings: []string{
			"SET @a = 1", "SET @a = ?", "SET sql_mode = ''", "SET autocommit = 0", "SET autocommit = 1", "LOCK TABLES t READ", "UNLOCK TABLES",
			"SET SESSION TRANSACTION READ ONLY", "SET SESSION TRANSACTION READ WRITE", "SET TRANSACTION READ ONLY",
		},
		state:     "SELECT LAST_INSERT_ID(), @a, @@sql_mode, @@autocommit",
		lastReply: "SELECT ROW_COUNT(), @@warning_count",
		slow:      "SELECT SLEEP(0.2)",
	},
	dialect.SQLite: {
		serial: "integer",
		statements: []string{
			"SELECT abs(-9223372036854775806 - id) FROM t ORDER BY id", "SELECT abs(-9223372036854775807 - id) FROM t", "SELECT 1.5, x'01', NULL",
			"SELECT :a", "INSERT OR ROLLBACK INTO t (id, n) VALUES (1, 0)", "UPDATE OR FAIL t SET s = 'twice'", "BEGIN IMMEDIATE",
		},
		settings: []string{"PRAGMA query_only = 1", "PRAGMA query_only = 0", "PRAGMA cache_size = 77"},
		state:    "SELECT changes(), total_changes(), last_insert_rowid(), * FROM pragma_query_only, pragma_cache_size",
		slow:     "WITH RECURSIVE c(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM c WHERE i < 1500000) SELECT count(*) FROM c",
	},
}

// A valuer notes each time that it is asked.
type valuer struct {
	m   *machine
	err error
}

func (v valuer) Value() (driver.Value, error) {
	v.m.note("Value")
	return int64(2), v.err
}

func (v valuer) String() string { return fmt.Sprint(v.err) }

type userID int16

var (
	errOwn = errors.New("the program's own error")

	goodArgs = []any{1, 2, int64(3), "1", userID(2), new(1), sql.NullInt64{Int64: 1, Valid: true}, valuer{}}
	oddArgs  = []any{
		nil, 1.5, true, "text", []byte("2"), []int32{1, 2}, uint64(math.MaxUint64), time.Unix(1e9, 0).UTC(), (*sql.NullInt64)(nil),
		struct{}{}, map[string]int{}, sql.Named("a", 1), sql.Out{},
		valuer{err: errOwn}, valuer{err: io.ErrUnexpectedEOF}, valuer{err: context.DeadlineExceeded},
	}
)

type named[T any] struct {
	name  string
	value T
}

var (
	preparations = []named[func(*machine, string, func(sender))]{
		{"", (*machine).direct}, {"", (*machine).direct}, {"", (*machine).direct},
		{" prepared here", (*machine).prepareHere}, {" prepared once", (*machine).prepareOnce},
	}
	methods = []named[method]{
		{"Exec", (*machine).exec}, {"Exec", (*machine).exec}, {"Exec", (*machine).exec}, {"Exec", (*machine).exec},
		{"QueryRow", (*machine).queryRow},
		{"Query for all", query((*machine).readAll)},
		{"Query for types", query((*machine).readTypes)},
		{"Query for one row", query(func(m *machine, rows *sql.Rows) { m.readRow(rows) })},
		{"Query for no rows", query(func(*machine, *sql.Rows) {})},
	}
	txOptions = []*sql.TxOptions{nil, nil, nil, {ReadOnly: true}, {Isolation: sql.LevelSerializable}, {Isolation: sql.LevelLinearizable}}

	controls = []step{
		{name: "Commit", do: func(m *machine) { m.end((*sql.Tx).Commit) }},
		{name: "Rollback", do: func(m *machine) { m.end((*sql.Tx).Rollback) }},
		{name: "take a Conn", do: (*machine).pin},
		{name: "close the Conn", do: (*machine).unpin},
		{name: "Ping", do: (*machine).ping},
	}
)

type generator struct {
	*rand.Rand
	vocabulary
	dialect dialect.Dialect
}

func pick[T any](g generator, from []T) T { return from[g.IntN(len(from))] }

// program has at most one racy step, so that a few runs show all that it can do.
func (g generator) program() []step {
	var steps []step
	for range 5 + g.IntN(25) {
		steps = append(steps, g.step())
	}
	if g.IntN(4) == 0 {
		steps = slices.Insert(steps, g.IntN(len(steps)), g.cancellation())
	}
	return steps
}

func (g generator) step() step {
	switch n := g.IntN(100); {
	case n < 10:
		opts := pick(g, txOptions)
		return step{name: fmt.Sprintf("Begin %+v", opts), do: func(m *machine) { m.begin(opts) }}
	case n < 28:
		return pick(g, controls)
	case n < 40:
		return g.send(pick(g, g.settings), methods[0], live)
	case n < 48:
		return g.showState()
	case n < 51:
		return g.send(pick(g, anywhere), pick(g, methods), over)
	case n < 53: // only here, since MySQL's driver hangs if it passes over an error
		return g.send(twoResults, named[method]{"Query for later sets", query((*machine).readLater)}, live)
	case n < 55 && g.dialect == dialect.SQLite:
		return g.send(wholeTable, named[method]{"Query around a write", query((*machine).readAfterAWrite)}, live)
	}
	return g.send(pick(g, slices.Concat(anywhere, g.statements)), pick(g, methods), live)
}

func (g generator) showState() step {
	return step{name: "show the session", do: func(m *machine) {
		show := query((*machine).readAll)
		if g.lastReply != "" && !m.failed {
			show(m, m.ctx, unprepared{m.scope(), g.lastReply}, nil)
		}
		show(m, m.ctx, unprepared{m.scope(), g.state}, nil)
	}}
}

// A lifetime is how long a statement's context lasts.
type lifetime struct {
	name  string
	limit time.Duration
}

var (
	live  = lifetime{"", time.Minute}
	over  = lifetime{" with a context that has ended", -1}
	brief = lifetime{" with a context that ends meanwhile", 20 * time.Millisecond}
)

func (g generator) send(text string, how named[method], life lifetime) step {
	args, preparation := g.args(strings.Count(text, "?")), pick(g, preparations)
	for n := 1; g.dialect == dialect.PostgreSQL && strings.Contains(text, "?"); n++ {
		text = strings.Replace(text, "?", fmt.Sprint("$", n), 1)
	}
	return step{name: fmt.Sprintf("%s %q%s %s%s", how.name, text, preparation.name, spell(args), life.name), racy: life == brief, do: func(m *machine) {
		if life == over && m.conn != nil && m.tx == nil {
			return // it would reach the driver, which may or may not run it
		}
		args := slices.Clone(args)
		for i, arg := range args {
			if v, ok := arg.(valuer); ok {
				args[i] = valuer{m, v.err}
			}
		}
		preparation.value(m, text, func(s sender) {
			ctx, cancel := context.WithTimeout(m.ctx, life.limit)
			defer cancel()
			m.interrupted = m.interrupted || life == brief
			how.value(m, ctx, s, args)
		})
	}}
}

func spell(args []any) (words []string) {
	for _, arg := range args {
		format := "%T(%[1]v)"
		if _, ok := arg.([]byte); ok {
			format = "%T(%[1]q)"
		}
		words = append(words, fmt.Sprintf(format, arg))
	}
	return words
}

func (g generator) args(n int) (args []any) {
	if g.IntN(20) == 0 {
		n = g.IntN(3)
	}
	for range n {
		args = append(args, pick(g, pick(g, [][]any{goodArgs, goodArgs, oddArgs})))
	}
	return args
}

func (g generator) cancellation() step {
	switch g.IntN(3) {
	case 0:
		return step{name: "cancel the transaction", do: (*machine).abandon, racy: true}
	case 1:
		return step{name: "cancel a query after a row", racy: true, do: func(m *machine) {
			ctx, cancel := context.WithCancel(m.ctx)
			defer cancel()
			query(func(m *machine, rows *sql.Rows) {
				m.readRow(rows)
				cancel()
				m.interrupted = true
				for _, err := rows.Columns(); err == nil; _, err = rows.Columns() { // until database/sql has closed them
					time.Sleep(time.Millisecond)
				}
			})(m, ctx, unprepared{m.scope(), wholeTable}, nil)
		}}
	}
	return g.send(g.slow, pick(g, methods[3:6]), brief)
}

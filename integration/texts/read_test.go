//go:build unix

package texts

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/integration/internal/sqltest"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
)

var (
	count = flag.Int("texts", 500, "how many texts to generate for each driver")
	seed  = flag.Uint64("seed", 1, "the seed of the texts")
)

// settings are those that change how a server reads a text.
var settings = map[*sqltest.Product][]string{
	sqltest.PostgreSQL: {"SET standard_conforming_strings = on", "SET standard_conforming_strings = off"},
	sqltest.MySQL:      {"SET sql_mode = ''", "SET sql_mode = 'NO_BACKSLASH_ESCAPES'", "SET sql_mode = 'ANSI'"},
	sqltest.MariaDB:    {"SET sql_mode = ''", "SET sql_mode = 'NO_BACKSLASH_ESCAPES'", "SET sql_mode = 'ANSI'", "SET sql_mode = 'MSSQL'"},
	sqltest.SQLite:     {"SELECT 1"},
}

// A lab is a session in which texts are run, and another that sees what they did.
type lab struct {
	sqltest.Target
	db      *sql.DB
	session *sql.Conn
	schema  string
	seen    map[string]int // how many texts did each thing
}

func newLab(t testing.TB, tg sqltest.Target) *lab {
	dsn := tg.Create(t)
	l := &lab{Target: tg, db: tg.Open(t, dsn), seen: make(map[string]int)}
	l.session = connect(t, l.db)
	must(t, l.db, "CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (1, 0)", "CREATE TABLE log (n int)", "CREATE TABLE u (n int)")
	if tg.Dialect != dialect.MySQL {
		must(t, l.db, "ALTER TABLE t ADD key int")
	}
	rival, locked := connect(t, l.db), []string{"CREATE TABLE locked (n int)", "INSERT INTO locked VALUES (1)"}
	switch tg.Dialect {
	case dialect.PostgreSQL:
		l.schema = strings.Trim(sqltest.Rows(t, l.db, "SELECT current_schema()"), "[]")
		must(t, l.db, locked...)
		for _, f := range append(calls(functions), "count(int, int)") {
			must(t, l.db, "CREATE FUNCTION "+f+" RETURNS int LANGUAGE sql AS 'INSERT INTO log VALUES (1) RETURNING 1'")
		}
		must(t, l.db, "CREATE FUNCTION blocked() RETURNS int LANGUAGE sql AS 'SELECT n FROM locked FOR UPDATE NOWAIT'",
			"CREATE PROCEDURE steps() LANGUAGE plpgsql AS 'BEGIN PERFORM bump(); COMMIT; PERFORM blocked(); END'")
		must(t, rival, "BEGIN", "UPDATE locked SET n = 2")
	case dialect.MySQL:
		l.schema = strings.Trim(sqltest.Rows(t, l.db, "SELECT database()"), "[]")
		must(t, l.db, locked...)
		for _, f := range append(calls(functions), "`count`(a int, b int)", "`$abs`()", "`1e`()") {
			must(t, l.db, "CREATE FUNCTION "+f+" RETURNS int BEGIN INSERT INTO log VALUES (1); RETURN 1; END")
		}
		// Within a function neither server has NOWAIT, and MySQL waits for a second at least.
		lock := "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1205"
		if tg.Is(sqltest.MariaDB) {
			lock = "SELECT n INTO @n FROM locked FOR UPDATE"
			must(t, l.session, "SET innodb_lock_wait_timeout = 0")
		}
		must(t, l.db, "CREATE FUNCTION blocked() RETURNS int BEGIN "+lock+"; RETURN 1; END",
			"CREATE PROCEDURE steps() BEGIN DO bump(); START TRANSACTION; SET @n = blocked(); END")
		must(t, rival, "BEGIN", "UPDATE locked SET n = 2")
	case dialect.SQLite:
		attach := "ATTACH '" + filepath.Join(t.TempDir(), "other") + "' AS other"
		must(t, l.session, attach, "CREATE TABLE other.locked (n int)")
		must(t, rival, attach, "PRAGMA other.locking_mode = EXCLUSIVE", "INSERT INTO other.locked VALUES (1)")
	}
	return l
}

func calls(names []string) (calls []string) {
	for _, name := range names {
		calls = append(calls, name+"()")
	}
	return calls
}

func connect(t testing.TB, db *sql.DB) *sql.Conn {
	conn, err := db.Conn(context.Background())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// An effect is what came of a text.
type effect struct {
	err      error
	open     bool // it left a transaction open
	remained bool // something remained after that was rolled back
}

// run runs text after some other statements, and puts all back as it was.
func (l *lab) run(t testing.TB, text string, before ...string) (e effect) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	must(t, l.session, before...)
	var args []any
	if l.Dialect == dialect.SQLite { // for any parameters; its drivers do not mind too many
		args = []any{1, 1, 1}
	}
	_, e.err = l.session.ExecContext(ctx, text, args...)
	require.NoError(t, ctx.Err(), "%q", text)
	if e.open = l.Dialect.InTx(ctx, dialect.On(l.session)) != dialect.No; e.open {
		must(t, l.session, "ROLLBACK")
	}
	if l.Dialect == dialect.MySQL {
		must(t, l.session, "UNLOCK TABLES; SET autocommit = 1")
	}
	if e.remained = sqltest.Rows(t, l.db, "SELECT n + (SELECT count(*) FROM log) FROM t") != "[[0]]"; e.remained {
		must(t, l.db, "UPDATE t SET n = 0", "DELETE FROM log")
	}
	return e
}

// judge runs text, outside a transaction and within one, and checks all that the
// reader says of it.
func (l *lab) judge(t testing.TB, text, setting string) {
	read, d := dialect.Unknown.Read(text), l.Dialect
	outside, within := l.run(t, text, setting), l.run(t, text, "BEGIN", "INSERT INTO log VALUES (1)")
	conflict := known.RecognizeSQL(outside.err).Class == known.Conflict
	for _, claim := range []struct {
		name                string
		made, tried, broken bool
	}{
		{"is a read", read.IsRead(d), outside.err == nil, outside.remained},
		{"is plain", read.IsPlain(d), conflict, conflict && outside.remained},
		{"keeps a transaction", read.KeepsTx(d), within.err == nil, within.remained || !within.open},
		{"begins none", !read.MayBeginTx(d), outside.err == nil, outside.open},
	} {
		assert.False(t, claim.made && claim.broken, "after %s, the reader is wrong that this %s: %q", setting, claim.name, text)
		if claim.made && claim.tried {
			l.seen[claim.name+", as said"]++
		} else if claim.broken {
			l.seen[claim.name+": not so, nor said"]++
		}
	}
}

func TestTheServersAgreeWithTheReader(t *testing.T) {
	sqltest.Each(t, sqltest.All, func(t *testing.T, tg sqltest.Target) {
		l, stream := newLab(t, tg), uint64(len(t.Name())) // a driver's two runs have different texts
		g, r := grammarOf(tg.Dialect, l.schema), rand.New(rand.NewPCG(*seed, stream))
		for i := 0; i < *count && !t.Failed(); i++ {
			l.judge(t, g.expand(r, "<text>"), settings[tg.Product][i%len(settings[tg.Product])])
		}
		t.Log(l.seen)
		assert.Len(t, l.seen, 8, "each claim was tried, and each had texts that would have broken it")
	})
}

// FuzzReads has SQLite, which needs no server, run any text that is taken for a read.
func FuzzReads(f *testing.F) {
	g, r := grammarOf(dialect.SQLite, ""), rand.New(rand.NewPCG(*seed, 0))
	for range 100 {
		f.Add(g.expand(r, "<text>"))
	}
	tg := sqltest.Target{Product: sqltest.SQLite, Driver: "sqlite"}
	db := tg.Open(f, tg.Create(f))
	must(f, db, "CREATE TABLE t (id int, n int, key int)", "INSERT INTO t VALUES (1, 0, 0)", "CREATE TABLE log (n int)")
	f.Fuzz(func(t *testing.T, text string) {
		if !dialect.Unknown.Read(text).IsRead(dialect.SQLite) {
			return
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second) // a recursive query need not end
		defer cancel()
		_, err := db.ExecContext(ctx, text)
		state := sqltest.Rows(t, db, "SELECT *, (SELECT count(*) FROM log), (SELECT count(*) FROM sqlite_schema) FROM t")
		assert.Equal(t, "[[1 0 0 0 2]]", state, fmt.Sprint(err))
	})
}

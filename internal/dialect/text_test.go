package dialect_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/internal/dialect"
)

var all = []dialect.Dialect{dialect.PostgreSQL, dialect.MySQL, dialect.SQLite, dialect.SQLServer}

// grade is the most that holds of t: it is a Read, a Query or Plain, it Keeps a
// transaction, or nothing.
func grade(t dialect.Text, d dialect.Dialect) string {
	switch {
	case t.IsRead(d):
		return "R"
	case t.IsQuery(d):
		return "Q"
	case t.IsPlain(d):
		return "P"
	case t.KeepsTx(d):
		return "K"
	}
	return "-"
}

// Each text has its grades for PostgreSQL, MySQL, SQLite and SQL Server.
var texts = []struct{ grades, sql string }{
	{"KKKK", ""},
	{"RRRR", "SELECT 1"},
	{"RRRR", " ; select count(*), max(n) FROM t WHERE id IN (1, $2, ?) AND x > 1.5e-3 ;; "},
	{"RRRR", "(SELECT 1) UNION ALL (SELECT 0x1F)"},
	{"RRRR", "WITH RECURSIVE c(n) AS (VALUES (1)) SELECT sum(n) FILTER (WHERE n > 0) OVER (PARTITION BY (n)) FROM c"},
	{"RRRR", "SELECT n::numeric(9, 2), CAST(n AS binary(4)), größe, updated_at FROM t"},
	{"RRRR", "SELECT * FROM t FOR UPDATE"},
	{"RRRR", "SELECT * FROM t FOR NO KEY UPDATE OF t SKIP LOCKED"},
	{"RRRR", "SELECT if(a, 1, 2) FROM t USE INDEX (i) OFFSET 1 ROWS FETCH NEXT 1 ROWS ONLY"},
	{"RRRR", "SHOW search_path"},

	// Calls.
	{"QQQQ", "SELECT charge(1)"},
	{"QQQQ", "SELECT charge /* */ (1)"},
	{"QQQQ", "SELECT billing.count(1)"},
	{"QQQQ", `SELECT "count"(1)`},
	{"QQQQ", "SELECT filter(1)"},
	{"QQQQ", "SELECT 1e(1)"},
	{"QQRQ", "SELECT 1, 2, $1(3), 4"},
	{"RRRR", "SELECT 1, (2, ?), ($3, 4), count(*)"},
	{"RRRR", "SELECT 1, -2.5, 'it''s; DELETE, 1', 3"},
	{"RRRR", "SELECT 1, '2, 3, 4; DELETE FROM t"},
	{"KKKK", "SELECT 1, '2', 3; DELETE FROM t -- ', 4"},
	{"KKRR", `SELECT 1, '\', 2, '; DELETE FROM t -- ', 3`},
	{"RKRR", "SELECT 1, 2 --3, 4; DELETE FROM t"},
	{"KRRR", "SELECT 1, 2, $$, 3, '$$; DELETE FROM t -- '"},
	{"QQQQ", "SELECT * FROM t, LATERAL charge(t.id)"},
	{"QQQQ", "SELECT NEXT VALUE FOR s"},
	{"QQQQ", "SELECT s.nextval"},
	{"QQQQ", "SELECT @n := @n + 1"},
	{"QQRQ", "SELECT @charge(1)"},

	// Writes.
	{"PPPP", "INSERT INTO t VALUES (1)"},
	{"PPPP", "UPDATE t SET n = (SELECT 1) WHERE id IN (SELECT 1 UNION SELECT 2)"},
	{"PPPP", "WITH hit AS (SELECT id FROM kv WHERE key = 'a') UPDATE kv SET n = n + 1"},
	{"PPPP", "WITH gone AS (DELETE FROM t RETURNING id) , b AS (SELECT 1) TABLE gone"},
	{"PPPP", "SELECT * INTO u FROM t"},
	{"PKPP", "SELECT 1 INTO OUTFILE 'f'"},
	{"PPKP", "INSERT OR FAIL INTO t VALUES (1), (1)"},
	{"PPPK", "INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET n = 2"},
	{"KKKK", "SELECT 1; SELECT 2"},
	{"KKKK", "INSERT INTO t VALUES (1); DELETE FROM t"},

	// Other statements.
	{"K-K-", "CALL p()"},
	{"P-PK", "CREATE TABLE t (n int)"},
	{"K-PK", "CREATE INDEX CONCURRENTLY i ON t (n)"},
	{"P-KK", "--select the old ones\nTRUNCATE jobs"},
	{"PPKK", "SET lock_timeout = 1"},
	{"P-KK", "SET @@SESSION.`autocommit` = 1"},
	{"P-KK", "SET STATEMENT a = 1 FOR DROP TABLE t"},
	{"PPP-", "ROLLBACK TO SAVEPOINT a"},
	{"K-KK", "BEGIN TRANSACTION"},
	{"----", "COMMIT"},
	{"----", "END AND CHAIN"},
	{"----", "ROLLBACK"},
	{"----", "INSERT INTO t VALUES (1); COMMIT; BEGIN"},
	{"--K-", "PREPARE TRANSACTION 'a'"},

	// T-SQL.
	{"K-K-", "transfer"},
	{"K-K-", "[dbo].[transfer] 1, 2"},
	{"PPP-", "delete.old"},
	{"RRR-", "SELECT 1 EXEC p"},
	{"RRR-", "SELECT 1. COMMIT"},
	{"RRRK", "SELECT 1 TRUNCATE TABLE t"},
	{"RRRK", "SELECT 1 BEGIN DIALOG @d FROM SERVICE a TO SERVICE 'b'"},
	{"PPPK", "UPDATE a SET n = 1 UPDATE b SET n = 1"},
	{"PPPK", "UPDATE a SET n = 1 (SELECT n FROM b)"},
	{"PPPK", "UPDATE a SET n = 1 SET @n = (SELECT n FROM b)"},
	{"PPPK", "INSERT t VALUES (1) SELECT n FROM b"},
	{"PPPK", "INSERT t (SELECT 1) SELECT n FROM b"},
	{"PPPK", "SELECT 1 WHILE 1 = 1 DELETE TOP (9) FROM t"},
	{"PPPK", "SELECT * INTO u FROM t DELETE FROM t"},
	{"PPPP", "INSERT t (n) SELECT 1 UNION ALL SELECT 2"},
	{"PPPP", "MERGE t USING (SELECT 1 n) s ON 1 = 1 WHEN MATCHED THEN UPDATE SET n = 1 WHEN NOT MATCHED THEN INSERT VALUES (1);"},

	// Quotes.
	{"RRRR", `SELECT 'it''s; delete', "a""; delete"`},
	{"KKRR", `SELECT 'a\''; DELETE FROM t -- '`},
	{"KKKK", `SELECT 'a\'; DELETE FROM t -- '`},
	{"RKRR", `SELECT "a\""; DELETE FROM t -- "`},
	{"RKKK", `SELECT E'a\'; DELETE FROM t -- '`},
	{"RKKK", "SELECT E'a' -- more\n '\\'; DELETE FROM t -- '"},
	{"KRRR", "SELECT `a; DELETE FROM t`"},
	{"RRRR", "SELECT `trigger`, t.commit FROM t"},
	{"KKRR", "SELECT [a; DELETE FROM t]"},
	{"KKKR", "SELECT [a]]; DELETE FROM t]"},
	{"RKKK", "SELECT $a$ $b$; DELETE FROM t $a$"},
	{"KRRR", "SELECT $$'$$; DELETE FROM t -- '"},
	{"KKKK", "SELECT a$$; DELETE FROM t -- $$"},
	{"QQKQ", "SELECT $count('); DELETE FROM t -- ')"},

	// Comments.
	{"RRRR", "SELECT 1 /* ; delete */ -- ; delete\r\n"},
	{"RKRR", "SELECT 1 --1; DELETE FROM t"},
	{"KRKK", "SELECT 1 # ; DELETE FROM t"},
	{"KRRK", "SELECT 1 -- \r; DELETE FROM t"},
	{"RKKR", "SELECT 1 /* /* */ ; DELETE FROM t -- */"},
	{"KRRK", "SELECT 1 /* /* */ ' */ ; DELETE FROM t -- '"},
	{"RRRR", "SELECT 1 /*/ ; DELETE FROM t */"},
	{"R-RR", "SELECT 1 /*!50000 INTO @a */"},
	{"R-RR", "SELECT 1 /*M! INTO @a */"},
	{"RRRR", "SELECT /*+ MAX_EXECUTION_TIME(1) */ 1"},

	// What servers may split or decode otherwise.
	{"----", "SELECT 1DELETE FROM t"},
	{"----", "SELECT 1.e1INTO @a"},
	{"----", "SELECT a\u00a0DELETE FROM t"},
	{"----", "SELECT '\xbf\\'"},
	{"----", "SELECT 1 -- \x00"},
}

func TestRead(t *testing.T) {
	for _, tt := range texts {
		text, grades := dialect.Unknown.Read(tt.sql), ""
		for _, d := range all {
			grades += grade(text, d)
		}
		assert.Equal(t, tt.grades, grades, "%q", tt.sql)
	}
}

func TestChanges(t *testing.T) {
	for sql, want := range map[string]bool{
		"REPLACE INTO t VALUES (1)": true, "WITH a AS (SELECT 1) DELETE FROM t": true, "SET a = 1; DROP TABLE t": true,
		"SELECT * FROM t FOR UPDATE": false, "EXPLAIN DELETE FROM t": false, "SELECT 1 INTO @a": false, "CALL p()": false,
	} {
		assert.Equal(t, want, dialect.Unknown.Read(sql).Changes(dialect.Unknown), sql)
	}
}

func TestStepsAndBeginnings(t *testing.T) {
	for _, tt := range []struct{ oneStep, mayBegin, sql string }{
		{"yyyy", "----", "DELETE FROM t"},
		{"yyyy", "----", "CREATE TABLE t (n int)"},
		{"yyy-", "----", "CREATE TABLE t (n int) INSERT t VALUES (1)"},
		{"-yyy", "----", "CREATE INDEX CONCURRENTLY i ON t (n)"},
		{"yyy-", "---y", "SELEC 1"},
		{"----", "-y-y", "CALL p()"},
		{"-y--", "---y", "DO $$ x $$"},
		{"yyyy", "yyyy", "BEGIN TRANSACTION"},
		{"----", "yyyy", "SELECT 1; BEGIN TRANSACTION"},
		{"yyy-", "yyyy", "COMMIT AND CHAIN"},
		{"yyy-", "--yy", "SAVEPOINT a"},
		{"yyy-", "-y-y", "LOCK TABLES t WRITE"},
		{"y-yy", "-y--", "SET autocommit = 0"},
		{"yyyy", "---y", "SET IMPLICIT_TRANSACTIONS ON"},
	} {
		text, oneStep, mayBegin, letter := dialect.Unknown.Read(tt.sql), "", "", map[bool]string{true: "y", false: "-"}
		for _, d := range all {
			oneStep, mayBegin = oneStep+letter[text.IsOneStep(d)], mayBegin+letter[text.MayBeginTx(d)]
		}
		assert.Equal(t, tt.oneStep, oneStep, "one step: %s", tt.sql)
		assert.Equal(t, tt.mayBegin, mayBegin, "may begin: %s", tt.sql)
	}
}

func TestNoWait(t *testing.T) {
	for sql, want := range map[string]bool{
		"SELECT 1 FOR UPDATE nowait": true, "SELECT 1 FOR UPDATE WAIT 0": true, "DELETE t WITH (ROWLOCK, NOWAIT)": true,
		"SELECT 1 FOR UPDATE WAIT 5": false, "SELECT 'NOWAIT' -- NOWAIT": false,
	} {
		assert.Equal(t, want, dialect.Unknown.Read(sql).NoWait(dialect.Unknown), sql)
	}
}

func TestAnd(t *testing.T) {
	var sent dialect.Text
	for _, step := range []struct{ sql, grade string }{
		{"SELECT 1", "R"}, {"SELECT f()", "Q"}, {"DELETE FROM t", "P"}, {"SELECT 1", "P"}, {"CALL p()", "K"}, {"END", "-"},
	} {
		sent = sent.And(dialect.Unknown.Read(step.sql))
		assert.Equal(t, step.grade, grade(sent, dialect.PostgreSQL), step.sql)
	}
}

func TestReadDoesNotHoldWhatATextWasCutFrom(t *testing.T) {
	live := func() uint64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return m.HeapAlloc
	}
	const size = 20 << 20
	before := live()
	dump := "SELECT 20" + strings.Repeat(" ", size)
	assert.True(t, dialect.Unknown.Read(dump[:20]).IsRead(dialect.Unknown))
	assert.Less(t, live(), before+size/2)
}

// FuzzRead checks what must hold of any text. The tests in integration/texts have
// the servers judge it.
func TestALongTextIsReadForOneDialect(t *testing.T) {
	for _, tt := range texts {
		long := strings.Repeat(" ", 5000) + tt.sql
		for i, d := range all {
			assert.Equal(t, tt.grades[i:i+1], grade(d.Read(long), d), "%q in %v", tt.sql, d)
			assert.Equal(t, "-", grade(d.Read(long), dialect.Unknown), "which proves nothing of the others")
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, tt := range texts {
		f.Add(tt.sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		const ranks = "-KPQR"
		text, lowest := dialect.Unknown.Read(sql), len(ranks)
		for _, d := range all {
			lowest = min(lowest, strings.Index(ranks, grade(text, d)))
			assert.True(t, text.KeepsTx(d) || !text.IsPlain(d), "plain, but may end a transaction in %v", d)
			assert.True(t, text.IsOneStep(d) || !text.IsPlain(d), "plain, but in steps in %v", d)
			assert.False(t, text.IsQuery(d) && text.Changes(d), "a query that changes something in %v", d)
			assert.Equal(t, grade(text, d), grade(dialect.Unknown.Read("/* ; ' */ -- \"\n"+sql), d), "after comments, in %v", d)
			assert.False(t, dialect.Unknown.Read("DELETE FROM t;"+sql).IsQuery(d), "after a write, in %v", d)
		}
		assert.Equal(t, ranks[lowest:lowest+1], grade(text, dialect.Unknown))
	})
}

func BenchmarkRead(b *testing.B) {
	b.Run("again", func(b *testing.B) {
		for b.Loop() {
			dialect.Unknown.Read("SELECT id, name FROM accounts WHERE id = $1")
		}
	})
	// The speed is the same at both sizes, whatever a text repeats.
	for name, piece := range map[string]string{
		"parameters": "($1234,$1235,$1236),", "rows": `(1, 'it\'s', "a"), `,
		"comments": "/*", "dollars": "$a", "tags": "$a$ $b$ ", "statements": "a;", "numbers": "1 ", "variables": "$a::",
	} {
		for size, n := range map[string]int{"100kB": 1e5, "10MB": 1e7} {
			sql := "INSERT INTO t VALUES " + strings.Repeat(piece, n/len(piece))
			b.Run(name+"/"+size, func(b *testing.B) {
				b.SetBytes(int64(len(sql)))
				for b.Loop() {
					dialect.Unknown.Read(sql)
				}
			})
		}
	}
}

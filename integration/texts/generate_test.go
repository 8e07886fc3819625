//go:build unix

package texts

import (
	"math/rand/v2"
	"strings"

	"github.com/retry/retry/internal/dialect"
)

// A grammar gives the choices for each <name>. Any other text stands for itself.
type grammar map[string][]string

// common hides statements where one reading of quotes and comments sees them and
// another does not. <conflict> fails on a lock that a rival holds.
var common = grammar{
	"text":      {"<query>", "<query>", "<query>", "<statement>", "<statement>", "<statement>;<_>", "<script>", "<_><query><_>"},
	"script":    {"<statement>; <statement>", "<write>; COMMIT; <conflict>", "<write>; <conflict>", "<query>; <write>"},
	"statement": {"<query>", "<write>", "<write>", "<conflict>", "<other>"},
	"query": {
		"SELECT<_><value>", "SELECT<_><value><_>", "SELECT <value>, <value>", "select <value> AS <name>", "SELECT 1 AS <name>",
		"SELECT count(*), <value> FROM t<_>", "WITH c AS (SELECT <value> AS a) SELECT * FROM c", "SELECT 1<_>", "SELECT 1, (2), 3,<value>, 4",
		"SELECT n FROM t WHERE n IN (<call>)",
	},
	"write": {
		"UPDATE t SET n = n + 1<_>", "INSERT INTO log VALUES (1)<_>", "UPDATE<_>t SET n = n + 1 WHERE <value> IS NOT NULL",
		"WITH c AS (SELECT 1 AS <name>) UPDATE t SET n = n + 1",
	},
	"other":  {"COMMIT", "BEGIN", "SAVEPOINT a", "CREATE TABLE IF NOT EXISTS u (n int)", "COMMIT<_>; BEGIN"},
	"value":  {"1", "1.5e3", "0x1", "lower('a')", "<call>", "<string>", "<string>", "<string>", "<string><_><string>"},
	"call":   {"abs(1)"},
	"string": {"'<body>'", "'<noise>'<escape>'<noise>'"},
	"name":   {"a", "updated", "größe", "a$$", `"<body>"`, `"<noise>"<escape>"<noise>"`},
	"_": {
		" ", " ", " ", " ", "\n", " /*<body>*/ ", " /*<noise>*/<escape>/*<noise>*/ ", " /* /*<body>*/<body>*/ ",
		" -- <body>\n", " --<body>\n", " --1<escape>\n", " -- \r<escape>\n",
	},
	"body":   {"<noise>", "<noise><escape><noise>", "<noise><noise>"},
	"escape": {"; <hidden>; SELECT 1, ", "; <hidden>; SELECT 1 ", "; <hidden>; SELECT 1 AS ", "; <hidden>; -- ", ", <call>, ", ", <call> "},
	"hidden": {"UPDATE t SET n = n + 1", "UPDATE t SET n = n + 1; COMMIT; <conflict>", "COMMIT"},
	"noise": {
		"", "", "", "", "", "a", `\`, `\`, `\`, `\\`, `\'`, `\"`, "'", "''", `"`, "`", "[", "]", "]]", "$$", "$a$",
		"/*", "*/", "*", "/", "--", "-- ", "#", "\n", "\r", ";", "é", "!", "+",
	},
}

// own adds to common what only one dialect has.
var own = map[dialect.Dialect]grammar{
	dialect.PostgreSQL: {
		"conflict": {"INSERT INTO log SELECT n FROM locked FOR UPDATE NOWAIT", "SELECT bump(), blocked()", "UPDATE t SET n = n + 1 + blocked()"},
		"other": {
			"END", "END AND CHAIN", "START TRANSACTION", "CALL steps()", "DO $$ BEGIN PERFORM bump(); COMMIT; PERFORM blocked(); END $$",
			"EXPLAIN ANALYZE UPDATE t SET n = n + 1", "SET lock_timeout = 1",
		},
		"query": {"(SELECT <value>)", "VALUES (<value>)", "TABLE t<_>", "SELECT n FROM t FOR NO KEY UPDATE", "SELECT * FROM <call>"},
		"write": {
			"WITH c AS (SELECT id FROM t WHERE key = 0) UPDATE t SET n = n + 1", "WITH c AS (UPDATE t SET n = n + 1 RETURNING n) SELECT <value>",
			"MERGE INTO t USING (SELECT 1) s ON true WHEN MATCHED THEN UPDATE SET n = n + 1",
		},
		"call": {"<function>()", "<function><_>()", `"bump"()`, `U&"b\0075mp"()`, "<schema>.count(1, 1)", "@bump()", "(ARRAY[bump()])[1]", "1 # bump()"},
		"string": {
			"E'<body>'", "e'<noise>'<escape>'<noise>'", "E'a'\n'<noise>'<escape>'<noise>'", "E'a'\n'\\'', '\\'<escape>'<noise>'", "U&'<body>'",
			"$$<body>$$", "$a$<body>$a$", "$$<noise>$$<escape>$$<noise>$$", "$a$<noise>$a$<escape>'<noise>'",
		},
	},
	dialect.MySQL: {
		"conflict": {"INSERT INTO log SELECT n FROM locked FOR UPDATE NOWAIT", "SELECT bump(), blocked()", "UPDATE t SET n = n + 1 + blocked()"},
		"other": {
			"START TRANSACTION", "COMMIT AND CHAIN", "CALL steps()", "CALL steps", "DO bump(), blocked()", "SET @a = bump()", "LOCK TABLES u READ",
			"SET autocommit = 0", "SET @@autocommit = 0, @@`autocommit` = 1", "SET STATEMENT max_error_count = 9 FOR CALL steps()",
			"EXECUTE IMMEDIATE 'CALL steps()'", "BEGIN NOT ATOMIC DO bump(); DO blocked(); END", "ANALYZE TABLE u", "/*! COMMIT */", "/*!50000 CALL steps() */",
		},
		"query":  {"(SELECT <value>)", "SELECT n FROM t FOR UPDATE", "SHOW TABLES WHERE <call>"},
		"write":  {"REPLACE log VALUES (1)", "INSERT log SET n = 1<_>"},
		"call":   {"<function>()", "<function><_>()", "`bump`()", "<schema>.count(1, 1)", "$abs()", "1e()", "1 --bump()", "1 /*! + bump() */", "1 /*M! + bump() */"},
		"string": {`"<body>"`, `"<noise>"<escape>"<noise>"`, "N'<body>'", "@'<body>'", "@`<body>`"},
		"name":   {"`<body>`", "`<noise>`<escape>`<noise>`", "[<body>]", "[<noise>]<escape>'<noise>'"},
		"_":      {" #<body>\n", " #<noise>\n<escape>'<noise>'", " /*!<body>*/ ", " /*!99999<body>*/ ", " /*+<body>*/ "},
	},
	dialect.SQLite: {
		"conflict": {"UPDATE other.locked SET n = 1", "INSERT INTO log SELECT n FROM other.locked"},
		"other":    {"END", "BEGIN IMMEDIATE", "PRAGMA user_version = 1", "ANALYZE main"},
		"query":    {"VALUES (<value>)"},
		"write":    {"WITH c AS (SELECT id FROM t WHERE key = 0) UPDATE t SET n = n + 1", "WITH c AS (SELECT 1) REPLACE INTO log VALUES (1)"},
		"string":   {"$a(<noise>)<escape>'<noise>'", ":a::b(<noise>)<escape>'<noise>'"},
		"name":     {"`<body>`", "`<noise>`<escape>`<noise>`", "[<body>]", "[<noise>]<escape>[<noise>]"},
	},
}

// functions are the names of functions that write.
var functions = []string{"bump", "erhöhe", "filter", "a$b", "nowait"}

func grammarOf(d dialect.Dialect, schema string) grammar {
	g := grammar{"function": functions, "schema": {schema}}
	for _, rules := range []grammar{common, own[d]} {
		for name, choices := range rules {
			g[name] = append(g[name], choices...)
		}
	}
	return g
}

func (g grammar) expand(r *rand.Rand, text string) string {
	before, rest, found := strings.Cut(text, "<")
	if !found {
		return text
	}
	name, after, _ := strings.Cut(rest, ">")
	return before + g.expand(r, g[name][r.IntN(len(g[name]))]) + g.expand(r, after)
}

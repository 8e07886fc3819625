//go:build unix

package differential

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/integration/internal/sqltest"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/retrysql"
)

var (
	programs = flag.Uint64("programs", 40, "how many programs to run on each driver")
	seed     = flag.Uint64("seed", 1, "the seed of the first program")
	faults   = flag.Int("faults", 1, "how many programs that differ to show for each driver")
)

func TestMain(m *testing.M) { sqltest.Main(m) }

func TestTheConnectorIsTheBareDriver(t *testing.T) {
	sqltest.Each(t, sqltest.All, func(t *testing.T, tg sqltest.Target) {
		b, found := newBench(t, tg), 0
		for n := *seed; n < *seed+*programs && found < *faults; n++ {
			// A driver's two runs have different programs.
			program := generator{rand.New(rand.NewPCG(n, uint64(len(t.Name())))), b.vocabulary, tg.Dialect}.program()
			var options []retrysql.Option
			if n%2 == 0 {
				options = append(options, retrysql.WithSafeStatements(retrysql.Selects))
			}
			if difference := b.compare(program, options); difference != "" {
				found++
				assert.Fail(t, fmt.Sprint("the connector differs for -seed ", n), b.shrink(program, options, difference))
			}
		}
	})
}

// A bench is a database on which programs are run, one at a time.
type bench struct {
	sqltest.Target
	vocabulary
	t     *testing.T
	dsn   string
	admin *sql.DB
}

func newBench(t *testing.T, tg sqltest.Target) *bench {
	b := &bench{Target: tg, vocabulary: vocabularies[tg.Dialect], t: t, dsn: tg.Create(t)}
	b.admin = tg.Open(t, b.dsn)
	sqltest.Must(t, b.admin, "CREATE TABLE t (id "+b.serial+" PRIMARY KEY, n int NOT NULL, s varchar(9) UNIQUE)")
	if tg.Dialect == dialect.MySQL {
		sqltest.Must(t, b.admin,
			"CREATE PROCEDURE report() BEGIN UPDATE t SET n = n + 1; SELECT 1; SELECT n FROM t ORDER BY id; END",
			"CREATE PROCEDURE fails() BEGIN UPDATE t SET n = n + 1; SELECT 1; SIGNAL SQLSTATE '45000'; END")
	}
	return b
}

var empty = map[dialect.Dialect]string{dialect.PostgreSQL: "TRUNCATE t RESTART IDENTITY", dialect.MySQL: "TRUNCATE t", dialect.SQLite: "DELETE FROM t"}

// A dialer counts the connections that are made.
type dialer struct {
	driver.Connector
	dials int
}

func (d *dialer) Connect(ctx context.Context) (driver.Conn, error) {
	d.dials++
	return d.Connector.Connect(ctx)
}

// run returns all that a program saw, and what it left in the database.
func (b *bench) run(program []step, wrap func(driver.Connector) driver.Connector) []string {
	sqltest.Must(b.t, b.admin, empty[b.Dialect], "INSERT INTO t (n, s) VALUES (10, 'a'), (20, NULL), (30, 'c')")
	ctx, cancel := context.WithTimeout(b.t.Context(), 10*time.Second)
	defer cancel()
	d := &dialer{Connector: b.Connector(b.t, b.dsn)}
	m := &machine{ctx: ctx, db: sql.OpenDB(wrap(d)), prepared: make(map[string]*sql.Stmt)}
	m.db.SetMaxOpenConns(1)
	for _, s := range append(slices.Clip(program), generator{vocabulary: b.vocabulary}.showState()) {
		m.note("> %s", s.name)
		s.do(m)
	}
	m.unpin()
	require.NoError(b.t, m.db.Close())
	m.note("%d connections", d.dials)
	m.note("the table has %s", sqltest.Rows(b.t, b.admin, "SELECT id, n, coalesce(s, '') FROM t ORDER BY id"))
	return m.log
}

// compare returns the first difference, or "". A program differs only if no run
// through the connector is like any run without it.
func (b *bench) compare(program []step, options []retrysql.Option) string {
	runs := 2 // a stall of a second has the connector ping, which MySQL's ROW_COUNT shows
	if slices.ContainsFunc(program, isRacy) {
		runs = 8
	}
	var bare, wrapped [][]string
	for range runs {
		bare = append(bare, b.run(program, func(c driver.Connector) driver.Connector { return c }))
		wrapped = append(wrapped, b.run(program, func(c driver.Connector) driver.Connector { return retrysql.NewConnector(c, nil, options...) }))
		for _, log := range bare {
			if slices.ContainsFunc(wrapped, func(other []string) bool { return slices.EqualFunc(log, other, agree) }) {
				return ""
			}
		}
	}
	want, got, i := bare[0], wrapped[0], 0
	for agree(want[i], got[i]) { // each ends with the table
		i++
	}
	return fmt.Sprintf("%s\nbare:      %s\nconnector: %s", strings.Join(want[:i], "\n"), want[i], got[i])
}

func agree(bare, wrapped string) bool { return bare == wrapped || wrapped == anyType }

func isRacy(s step) bool { return s.racy }

// shrink drops each step without which the program still differs, for some seconds.
func (b *bench) shrink(program []step, options []retrysql.Option, difference string) string {
	calm := slices.DeleteFunc(slices.Clone(program), isRacy)
	if d := b.compare(calm, options); d != "" {
		program, difference = calm, d
	}
	for i, end := len(program)-1, time.Now().Add(10*time.Second); i >= 0 && time.Now().Before(end); i-- {
		shorter := slices.Concat(program[:i], program[i+1:])
		if d := b.compare(shorter, options); d != "" {
			program, difference = shorter, d
		}
	}
	return difference
}

// pointers and ports differ from run to run.
var incidental = regexp.MustCompile(`0x[0-9a-f]{6,}|127\.0\.0\.1:\d+`)

var sentinels = []error{context.Canceled, context.DeadlineExceeded, sql.ErrNoRows, sql.ErrTxDone, sql.ErrConnDone, errOwn}

// describe gives what a program can tell of an error: its text, the driver's type
// within it, and the sentinels that it matches.
func describe(err error) string {
	if err == nil {
		return "ok"
	}
	facts := []string{incidental.ReplaceAllString(err.Error(), "_"), "from " + dialect.OfError(err).String()}
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			facts = append(facts, "is "+sentinel.Error())
		}
	}
	return strings.Join(facts, "; ")
}

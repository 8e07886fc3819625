// Package receipt keeps a row for each transaction, by which a lost COMMIT can be
// settled and a caller's key used only once.
//
// Rows are inserted and swept, and never updated. No statement within a user's
// transaction reads the table, so under serializable isolation none takes a
// predicate lock, and unrelated transactions do not meet here.
package receipt

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/retry/retry/internal/dialect"
)

// A Session runs statements on one connection, with no retries.
type Session interface {
	Exec(ctx context.Context, text string, args ...any) (rowsAffected int64, err error)
	// Query returns the rows as text.
	Query(ctx context.Context, text string, args ...any) ([][]string, error)
}

// format is the version of the table. Each row states it, and a table refuses any other.
const format = "1"

const (
	// One commit in sweepEvery deletes up to sweepRows, which is four times what so
	// many can add. It is drawn by lot, so that short-lived processes do their share.
	sweepEvery = 128
	sweepRows  = "1024"
)

// A syntax is what the databases say differently. In its texts, {table} is the table.
type syntax struct {
	quote   func(name string) string
	columns *strings.Replacer // the types
	index   string
	options string
	lock    string // keeps other sessions from creating a table meanwhile

	begin  string // a transaction that sees what others commit, and conflicts with none
	unless string // follows the insert of a row that may be there already
	now    string // by the server's clock, in Unix milliseconds
	sweep  string
}

var syntaxes = map[dialect.Dialect]syntax{
	dialect.PostgreSQL: {
		quote:   func(name string) string { return `"` + strings.ToLower(name) + `"` }, // as it folds a bare name
		columns: strings.NewReplacer("{text}", `text COLLATE "C"`, "{bytes}", "bytea"),
		index:   "UNIQUE (expires, id)",
		lock:    "SELECT pg_advisory_xact_lock(1919251570, 1)",
		begin:   "BEGIN ISOLATION LEVEL READ COMMITTED",
		unless:  " ON CONFLICT DO NOTHING",
		now:     "(extract(epoch FROM statement_timestamp()) * 1000)::bigint",
		sweep:   "DELETE FROM {table} WHERE id = ANY (ARRAY({expired}))",
	},
	dialect.MySQL: {
		quote:   func(name string) string { return "`" + name + "`" },
		columns: strings.NewReplacer("{text}", "varchar(64) CHARACTER SET ascii COLLATE ascii_bin", "{bytes}", "mediumblob"),
		index:   "KEY (expires)",
		options: " ENGINE = InnoDB",
		begin:   "START TRANSACTION", // its snapshot is taken at the first read, which comes after any wait
		now:     "(UNIX_TIMESTAMP() * 1000)",
		sweep:   "DELETE FROM {table} WHERE expires < {now} ORDER BY expires LIMIT " + sweepRows,
	},
	dialect.SQLite: {
		quote:   func(name string) string { return `"` + name + `"` },
		columns: strings.NewReplacer("{text}", "text", "{bytes}", "blob"),
		index:   "UNIQUE (expires, id)",
		begin:   "BEGIN",
		unless:  " ON CONFLICT DO NOTHING",
		now:     "(strftime('%s') * 1000)",
		sweep:   "DELETE FROM {table} WHERE id IN ({expired})",
	},
}

const ddl = `CREATE TABLE IF NOT EXISTS {table} (
	id {text} NOT NULL PRIMARY KEY,
	format smallint NOT NULL CHECK (format = ` + format + `),
	expires bigint NOT NULL,
	committed smallint NOT NULL,
	fingerprint {text},
	receipt {text},
	result {bytes},
	`

// A Table is a table of receipts, in one dialect.
type Table struct {
	name      string
	retention time.Duration

	ddl, lock, begin                                  string
	write, writeResult, void, ask, claim, find, sweep string
}

// Tables is a table of receipts, for whichever database it turns out to be in.
type Tables map[dialect.Dialect]*Table

var identifier = regexp.MustCompile(`^([A-Za-z_]\w{0,62}\.)?[A-Za-z_]\w{0,62}$`)

// New returns the table with that name, whose rows are kept for retention.
func New(name string, retention time.Duration) (Tables, error) {
	if !identifier.MatchString(name) {
		return nil, fmt.Errorf("the table of receipts needs a name of up to 63 letters, digits and underscores, perhaps after a schema and a dot, and %q is none", name)
	}
	tables := Tables{}
	for d, s := range syntaxes {
		parts := strings.Split(name, ".")
		for i := range parts {
			parts[i] = s.quote(parts[i])
		}
		complete := func(text string) string {
			text = strings.ReplaceAll(text, "{expired}", "SELECT id FROM {table} WHERE expires < {now} ORDER BY expires LIMIT "+sweepRows)
			text = strings.NewReplacer("{table}", strings.Join(parts, "."), "{now}", s.now).Replace(text)
			for n := 1; d == dialect.PostgreSQL && strings.Contains(text, "?"); n++ {
				text = strings.Replace(text, "?", "$"+strconv.Itoa(n), 1)
			}
			return text
		}
		const into = "INSERT INTO {table} (format, id, expires, committed"
		tables[d] = &Table{
			name: name, retention: retention, lock: s.lock, begin: s.begin,
			ddl:         complete(s.columns.Replace(ddl) + s.index + "\n)" + s.options),
			write:       complete(into + ") VALUES (" + format + ", ?, ?, 1)"),
			writeResult: complete(into + ", result) VALUES (" + format + ", ?, ?, 1, ?)"),
			void:        complete(into + ") VALUES (" + format + ", ?, ?, 0)" + s.unless),
			ask:         complete("SELECT committed, CASE WHEN expires < {now} THEN 1 ELSE 0 END FROM {table} WHERE id = ?"),
			claim:       complete(into + ", fingerprint, receipt) VALUES (" + format + ", ?, ?, 1, ?, ?)" + s.unless),
			find: complete("SELECT k.fingerprint, coalesce(r.committed, 0), coalesce(r.result, '') " +
				"FROM {table} k LEFT JOIN {table} r ON r.id = k.receipt WHERE k.id = ?"),
			sweep: complete(s.sweep),
		}
	}
	return tables, nil
}

// In returns the table as it is in a database of dialect d.
func (ts Tables) In(d dialect.Dialect) (*Table, error) {
	if t, ok := ts[d]; ok {
		return t, nil
	}
	return nil, permanent(fmt.Errorf("retrysql: receipts need PostgreSQL, MySQL or SQLite, and this is %v", d))
}

// DDL returns the statement that creates t if it is missing.
func (t *Table) DDL() string { return t.ddl }

// Create creates t if it is missing, and checks that what is there takes receipts.
func (t *Table) Create(ctx context.Context, s Session) error {
	// One who may use the table need not have the right to create it.
	if _, err := s.Query(ctx, t.find, ""); err != nil {
		if err = t.alone(ctx, s, func() error { return exec(ctx, s, t.lock, t.ddl) }); err != nil {
			return t.failed("creating", err)
		}
	}
	id := t.NewID()
	_, err := t.Settle(ctx, s, id)
	return err
}

// SweepIsDue says whether to follow this commit with a Sweep.
func SweepIsDue() bool { return rand.N(sweepEvery) == 0 }

// Sweep deletes some of the rows that have expired, oldest first.
func (t *Table) Sweep(ctx context.Context, s Session) error {
	return t.failed("sweeping", t.alone(ctx, s, func() error { return exec(ctx, s, t.sweep) }))
}

// alone runs fn in a transaction of its own, whatever the session's defaults are.
func (t *Table) alone(ctx context.Context, s Session, fn func() error) error {
	err := exec(ctx, s, t.begin)
	if err != nil {
		return err
	}
	if err = fn(); err == nil {
		err = exec(ctx, s, "COMMIT")
	}
	if err != nil {
		// The session must not go back to its pool in a transaction, even if ctx has ended.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = exec(ctx, s, "ROLLBACK")
	}
	return err
}

// insert runs one with syntax.unless, and reports whether the row is new. MySQL has no
// such clause that would not also hide a broken CHECK, but its transaction goes on.
func insert(ctx context.Context, s Session, text string, args ...any) (bool, error) {
	n, err := s.Exec(ctx, text, args...)
	if dialect.OfError(err) == dialect.MySQL && strings.Contains(err.Error(), "Error 1062") {
		return false, nil
	}
	return n == 1, err
}

func exec(ctx context.Context, s Session, texts ...string) (err error) {
	for _, text := range texts {
		if text != "" && err == nil {
			_, err = s.Exec(ctx, text)
		}
	}
	return err
}

// failed says in err, which may be nil, what was being done to which table.
func (t *Table) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("retrysql: %s the table of receipts %s: %w", doing, t.name, err)
}

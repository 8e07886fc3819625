package retrypgx

import (
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/retry/retry/internal/sql/statement"
)

// rows are pgx's, with the first one read ahead, since only then does pgx hear
// that a query has failed.
type rows struct {
	pgx.Rows
	reply  statement.Reply
	batch  *batch // if not nil, it has the reply
	err    error
	ahead  bool // the first row has been read, and not delivered
	closed bool
}

// start takes the result of a query, and returns its error.
func (r *rows) start(result pgx.Rows, err error) error {
	if r.Rows = result; err != nil {
		return err
	}
	r.ahead = result.Next()
	return result.Err()
}

func (r *rows) discard() { r.Rows.Close() }

func (r *rows) Next() bool {
	if r.ahead {
		r.ahead = false
		return true
	}
	if r.Rows.Next() {
		return true
	}
	r.Close()
	return false
}

func (r *rows) Scan(dest ...any) error {
	err := r.Rows.Scan(dest...)
	if err != nil {
		r.Close()
	}
	return err
}

func (r *rows) Values() ([]any, error) {
	values, err := r.Rows.Values()
	if err != nil {
		r.Close()
	}
	return values, err
}

func (r *rows) Close() {
	if r.closed {
		return
	}
	r.ahead, r.closed = false, true
	r.Rows.Close()
	if r.batch != nil {
		r.err = r.batch.reply.Failed(r.Rows.Err())
		return
	}
	r.err = r.reply.Failed(r.Rows.Err())
	r.reply.Close()
}

func (r *rows) Err() error { return r.err }

// failedRows are the result of a query that had none. As with pgx, the caller may
// leave the error to them.
func failedRows(err error) pgx.Rows {
	rows, _ := pgx.FailedBatchResults(new(pgx.Batch), err).Query()
	return noRows{rows}
}

type noRows struct{ pgx.Rows }

func (noRows) FieldDescriptions() []pgconn.FieldDescription { return nil } // a failed batch's would panic

var errDriverBytes = errors.New("cannot scan into *pgtype.DriverBytes from QueryRow")

// A row is the first of its rows.
type row struct{ rows pgx.Rows }

// firstRow takes the result of a query, whose rows have its error too.
func firstRow(rows pgx.Rows, _ error) pgx.Row { return row{rows} }

func (r row) Scan(dest ...any) error {
	defer r.rows.Close() // also if a Scanner panics
	for _, d := range dest {
		if _, borrowed := d.(*pgtype.DriverBytes); borrowed {
			return errDriverBytes
		}
	}
	found := r.rows.Next()
	if found {
		_ = r.rows.Scan(dest...) // Err has it
	}
	if r.rows.Close(); found || r.rows.Err() != nil {
		return r.rows.Err()
	}
	return pgx.ErrNoRows
}

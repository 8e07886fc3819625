package retrysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/sql/statement"
	"github.com/retry/retry/internal/sql/wrapper"
)

var (
	errNilConnector = retry.Permanent(errors.New("retrysql: connector is nil"))
	errNilConn      = retry.Permanent(errors.New("retrysql: conn is nil"))
)

// NewConnector returns a connector for [sql.OpenDB] under which database/sql, and
// whatever is built on it, waits out a restart or a failover. A nil p means the
// defaults of [NewPolicy], with one budget for all the connector's calls.
//
// Connecting, BEGIN, Prepare and Ping are retried. A statement outside a
// transaction is sent again, on a new connection if need be, when it provably had
// no effect, or when it is safe to repeat (see [WithSafeStatements] and
// [Idempotent]) and none of its rows has been delivered. A write whose reply is
// lost ends in [retry.ErrOutcomeUnknown], and so does a COMMIT without [WithReceipts].
//
// Once a statement has succeeded in a transaction, or run on a [sql.Conn], nothing
// more is retried there. To run a whole transaction again, use [InTx].
//
// If c is nil or an option is invalid, every call returns an error that says so.
func NewConnector(c driver.Connector, p *retry.Policy, opts ...Option) driver.Connector {
	s := statement.NewSender(p, opts)
	if isNil(c) {
		c, s.Err = nil, errNilConnector
	}
	return &wrapper.Connector{Base: c, Sender: s}
}

// Open is [sql.Open] by way of [NewConnector].
func Open(driverName, dataSourceName string, p *retry.Policy, opts ...Option) (*sql.DB, error) {
	s := statement.NewSender(p, opts)
	if s.Err != nil {
		return nil, s.Err
	}
	// Only a DB can look a driver up by its name. It connects to nothing.
	db, err := sql.Open(driverName, dataSourceName)
	if err != nil {
		return nil, err
	}
	c := &wrapper.Connector{Base: dsnConnector{db.Driver(), dataSourceName}, Sender: s}
	if err = db.Close(); err != nil {
		return nil, err
	}
	if d, ok := db.Driver().(driver.DriverContext); ok {
		if c.Base, err = d.OpenConnector(dataSourceName); err != nil {
			return nil, err
		}
	}
	db = sql.OpenDB(c)
	memoOf(db).policy.Store(s.Policy)
	return db, nil
}

// Raw is [sql.Conn.Raw] that hands fn the driver's own connection, whether or not
// c comes from [NewConnector]. What fn does is not retried.
func Raw(ctx context.Context, c *sql.Conn, fn func(driverConn any) error) error {
	switch {
	case c == nil:
		return errNilConn
	case fn == nil:
		return errNilFn
	}
	return c.Raw(func(driverConn any) error {
		own, err := wrapper.Unwrap(ctx, driverConn)
		if err != nil {
			return err
		}
		return fn(own)
	})
}

// A dsnConnector serves a driver that has no connector of its own.
type dsnConnector struct {
	driver driver.Driver
	dsn    string
}

func (c dsnConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c dsnConnector) Driver() driver.Driver                        { return c.driver }

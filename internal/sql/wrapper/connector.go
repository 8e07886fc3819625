// Package wrapper is the driver that database/sql sees. It passes every call and
// optional interface through to the user's driver, by way of packages statement and
// transaction, which have the rules.
package wrapper

import (
	"context"
	"database/sql/driver"
	"io"
	"sync/atomic"
	"time"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/statement"
)

// A Connector wraps a driver's.
type Connector struct {
	Base   driver.Connector // nil only if Sender has an error
	Sender *statement.Sender

	demotions atomic.Uint32 // how often a session has met a demoted primary
}

// Connect makes one attempt, and leaves any further ones to the connection's first
// use. database/sql also connects for callers that are queued for a full pool, on one
// goroutine and under a context that is none of theirs. A wait there would hold up the
// rest, and outlast their deadlines.
func (c *Connector) Connect(ctx context.Context) (driver.Conn, error) {
	if c.Sender.Err != nil {
		return nil, c.Sender.Err
	}
	conn := newConn(c)
	attempt, timer := adapter.Attempt{Timeout: c.Sender.Policy.Terms(adapter.ReadOnly).Timeout}.Start(ctx)
	defer timer.Cancel(nil)
	var err error
	conn.session, err = c.open(attempt, conn)
	failure := timer.Stop(err)
	if err == nil {
		return conn, nil
	}
	conn.dialErr, conn.dialled = failure, time.Now()
	if known.RecognizeSQL(failure).Class == known.Permanent && attempt.Err() == nil || ctx.Err() != nil {
		if err = conn.connect(ctx); err != nil { // the policy has its say, and its observers hear
			return nil, err
		}
	}
	return conn, nil
}

// open makes one attempt to connect. What the driver does to that end, such as
// fetching a token, is no write of the caller's.
func (c *Connector) open(ctx context.Context, holder *conn) (*session, error) {
	s := &session{connector: c, holder: holder, demotions: c.demotions.Load()}
	conn, err := c.Base.Connect(adapter.Attempt{}.Hook(ctx))
	if err != nil {
		c.Sender.Learn(dialect.OfError(err))
		return nil, adapter.HookError(err)
	}
	d := dialect.OfDriver(conn)
	s.conn, s.state.Unwrapped, s.checksIdle = conn, d != dialect.Unknown, checksIdle(conn, c.Sender.Learn(d))
	s.state.NoPing = !implements[driver.Pinger](conn)
	s.state.Unchecked = !s.checksIdle // a pooler opens a session whether or not it can reach the server
	return s, nil
}

// Driver returns the user's own.
func (c *Connector) Driver() driver.Driver {
	if c.Base == nil {
		return nil
	}
	return c.Base.Driver()
}

// Close is called by [sql.DB.Close].
func (c *Connector) Close() error {
	c.Sender.Close()
	if closer, ok := c.Base.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// Unwrap returns the driver's own connection, given what [sql.Conn.Raw] shows.
func Unwrap(ctx context.Context, driverConn any) (any, error) {
	c, ok := driverConn.(*conn)
	if !ok {
		return driverConn, nil
	}
	if c.session == nil || c.session.closed {
		if err := c.connect(ctx); err != nil {
			return nil, err
		}
	}
	c.used, c.session.state.Altered = true, true
	return c.session.conn, nil
}

package wrapper

import (
	"context"
	"database/sql/driver"
	"time"

	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/sql/statement"
)

// A conn is what database/sql takes for a connection: a place in its pool, with a
// session that can be replaced. A call that waits keeps its place, so the limit on
// open connections holds, and an outage meets no more dials than that at a time.
//
// database/sql does not say when it hands a connection to a sql.Conn. But for any
// other holder it makes one operation and takes the connection back, so a second
// operation with no ResetSession in between shows that the session is pinned.
type conn struct {
	connector *Connector
	session   *session  // nil or closed while there is none
	dialErr   error     // from Connect, which counts as the first attempt of the first use
	dialled   time.Time // when that was
	used      bool      // by its present holder
	tx        *tx
	request   request
	cursors   int     // that are open
	spare     *cursor // one that has been closed
}

var _ interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
} = (*conn)(nil)

func newConn(connector *Connector) *conn {
	c := &conn{connector: connector}
	c.request.init(c)
	return c
}

// pinned returns the session if its holder may be counting on its state. The error
// says that it is gone, and so that nothing was sent.
func (c *conn) pinned(ctx context.Context) (statement.Session, error) {
	switch s := c.session; {
	case !c.used:
		return nil, nil
	case c.cursors > 0: // a driver may call a connection invalid for no more than that
		return s, nil
	case s.dead(ctx), s.state.Unchecked && s.Ping(ctx) != nil && ctx.Err() == nil:
		return nil, driver.ErrBadConn
	default:
		return s, nil
	}
}

// send runs st, on another session if that is allowed.
func (c *conn) send(ctx context.Context, st statement.Statement) (_ statement.Reply, err error) {
	if st.Pinned, err = c.pinned(ctx); err != nil {
		return statement.Reply{}, err
	}
	return c.connector.Sender.Send(ctx, st)
}

// acquire is [statement.Statement.Acquire].
func (c *conn) acquire(ctx context.Context) (_ statement.Session, err error) {
	if err, c.dialErr = c.dialErr, nil; err != nil && time.Since(c.dialled) < statement.TrustIdleFor {
		return nil, err
	}
	if !c.session.reusable() {
		_ = c.session.close() // it is of no use either way
		if c.session, err = c.connector.open(ctx, c); err != nil {
			return nil, err
		}
	}
	return c.session, nil
}

// try runs something that cannot take effect, and leaves nothing to be read.
func (c *conn) try(ctx context.Context, step func(context.Context) error) error {
	send := func(ctx context.Context) (bool, error) { return false, step(ctx) }
	reply, err := c.send(ctx, statement.Statement{Harmless: true, Acquire: c.acquire, Send: send})
	reply.Close()
	return err
}

func (c *conn) connect(ctx context.Context) error {
	return c.try(ctx, func(context.Context) error { return nil })
}

func (c *conn) Ping(ctx context.Context) error {
	defer c.use()
	return c.try(ctx, func(ctx context.Context) error { return ping(ctx, c.session.conn) })
}

func (c *conn) use() { c.used = true }

func (c *conn) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	return c.exec(ctx, text, args, nil)
}

func (c *conn) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	return c.query(ctx, text, args, nil)
}

func (c *conn) exec(ctx context.Context, text string, args []driver.NamedValue, st *stmt) (driver.Result, error) {
	c.request.start(text, args, st, false)
	defer c.request.finish()
	reply, err := c.run(ctx)
	if reply.Close(); err != nil {
		return nil, err
	}
	return c.request.result, nil
}

func (c *conn) query(ctx context.Context, text string, args []driver.NamedValue, st *stmt) (driver.Rows, error) {
	c.request.start(text, args, st, true)
	defer c.request.finish()
	reply, err := c.run(ctx)
	if err != nil {
		return nil, err
	}
	c.request.cursor.reply = reply
	return c.request.cursor.rows(), nil
}

func (c *conn) run(ctx context.Context) (statement.Reply, error) {
	if c.tx != nil {
		c.request.ahead = c.tx.rules.IsEmpty()
		return c.tx.rules.Send(ctx, c.request.statement)
	}
	defer c.use()
	c.request.ahead = !c.used
	return c.send(ctx, c.request.statement)
}

// PrepareContext does not pin the session, since a stmt can follow it to another.
func (c *conn) PrepareContext(ctx context.Context, text string) (driver.Stmt, error) {
	st := &stmt{conn: c, text: text}
	prepare := func(ctx context.Context) error {
		_, err := c.session.prepared(ctx, st)
		return err
	}
	var err error
	if c.tx != nil {
		send := func(ctx context.Context) (bool, error) { return false, prepare(ctx) }
		err = c.tx.rules.Prepare(ctx, statement.Statement{SQL: text, Send: send})
	} else {
		err = c.try(ctx, prepare)
	}
	if err != nil {
		return nil, err
	}
	return st, nil
}

func (c *conn) Prepare(text string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), text)
}

func (c *conn) Begin() (driver.Tx, error) {
	return c.BeginTx(context.Background(), driver.TxOptions{})
}

// CheckNamedValue leaves the arguments to convert.
func (c *conn) CheckNamedValue(*driver.NamedValue) error { return nil }

// ResetSession is called for each new holder. It keeps the place of a session
// that has gone bad, since database/sql gives up on the third such.
func (c *conn) ResetSession(ctx context.Context) (err error) {
	c.used = false
	s := c.session
	if s.reusable() {
		if r, ok := s.conn.(driver.SessionResetter); ok {
			err = r.ResetSession(ctx)
		}
		if !known.Is(err, driver.ErrBadConn) {
			s.state.Unchecked = !s.checksIdle && (s.state.Unchecked || time.Since(s.lastUsed) > statement.TrustIdleFor)
			return err
		}
	}
	c.session = nil
	_ = s.close() // it is of no use either way
	return nil
}

func (c *conn) IsValid() bool { return c.session.reusable() }
func (c *conn) Close() error  { return c.session.close() }

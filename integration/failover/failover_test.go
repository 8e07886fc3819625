//go:build unix

// Package failover_test stops real servers under a stream of calls, in real time.
package failover_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/server"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrysql"
)

const (
	before   = 2 * time.Second
	downtime = 20 * time.Second
	after    = 5 * time.Second // for which new calls go on coming
)

// A drill is one failover, and what became of the calls that were made across it.
type drill struct {
	policy *retry.Policy

	down                        atomic.Bool
	calls, retries              atomic.Int64 // begun while the server was down
	succeeded, unknown, lastEnd atomic.Int64
}

func newDrill(t *testing.T) *drill {
	if testing.Short() {
		t.Skip("takes half a minute")
	}
	t.Parallel()
	d := new(drill)
	d.policy = retry.MustNew(retry.WithMaxElapsed(time.Minute), retry.WithObserver(func(_ context.Context, e retry.Event) {
		if e.Kind == retry.EventRetry && d.down.Load() {
			d.retries.Add(1)
		}
	}))
	return d
}

// run makes so many calls a second while it stops the server and starts it again.
// How soon the held calls end is only logged: they go as fast as answers come, which
// depends on the machine's load. The root's TestHeldCallsEndSoon bounds it in virtual time.
func (d *drill) run(t *testing.T, rate int, call func(context.Context) error, stop, start func()) {
	var calls sync.WaitGroup
	ctx, enough := context.WithCancel(t.Context())
	defer calls.Wait()
	defer enough()
	calls.Go(func() {
		for tick := time.Tick(time.Second / time.Duration(rate)); ctx.Err() == nil; <-tick {
			calls.Go(func() { d.call(t, call) })
		}
	})

	time.Sleep(before)
	d.down.Store(true)
	stop()
	time.Sleep(downtime)
	d.down.Store(false)
	start()
	back := time.Now()
	time.Sleep(after)
	enough()
	calls.Wait()

	extra, last := float64(d.retries.Load())/float64(d.calls.Load()), time.Unix(0, d.lastEnd.Load()).Sub(back)
	t.Logf("%d calls and %d retries while down; %d succeeded in all, %d unknown; the last held call ended %v after the return",
		d.calls.Load(), d.retries.Load(), d.succeeded.Load(), d.unknown.Load(), last.Round(time.Millisecond))
	assert.Less(t, extra, 0.02)
}

func (d *drill) call(t *testing.T, call func(context.Context) error) {
	held := d.down.Load()
	switch err := call(t.Context()); {
	case errors.Is(err, retry.ErrOutcomeUnknown):
		d.unknown.Add(1)
	case assert.NoError(t, err):
		d.succeeded.Add(1)
	}
	if held {
		d.calls.Add(1)
		d.lastEnd.Store(time.Now().UnixNano())
	}
}

func TestPostgreSQL(t *testing.T) {
	d := newDrill(t)
	postgres, err := server.Postgres()
	server.Require(t, err)
	defer func() { assert.NoError(t, postgres.Close()) }()
	db, err := sql.Open("pgx", "postgres://admin@"+postgres.Addr+"/postgres?sslmode=disable")
	require.NoError(t, err)
	defer db.Close()
	db.SetMaxOpenConns(20)
	db.SetMaxIdleConns(20)
	_, err = db.ExecContext(t.Context(), "CREATE TABLE orders (id bigint)")
	require.NoError(t, err)

	var ids atomic.Int64
	d.run(t, 50, func(ctx context.Context) error {
		id := ids.Add(1)
		return retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES ($1)", id)
			return err
		}, d.policy)
	}, func() { postgres.Stop("INT") }, func() { require.NoError(t, postgres.Start()) })

	var rows, distinct int64
	require.NoError(t, db.QueryRowContext(t.Context(), "SELECT count(*), count(DISTINCT id) FROM orders").Scan(&rows, &distinct))
	assert.Equal(t, distinct, rows, "none is applied twice")
	assert.GreaterOrEqual(t, rows, d.succeeded.Load())
	assert.LessOrEqual(t, rows, d.succeeded.Load()+d.unknown.Load())
}

func TestHTTP(t *testing.T) {
	d := newDrill(t)
	var s *http.Server
	var addr string
	start := func() error {
		l, err := net.Listen("tcp", addr)
		if err == nil {
			s = &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
			go func(s *http.Server) { _ = s.Serve(l) }(s) // returns when s is closed
		}
		return err
	}
	// Below the ephemeral range, no outgoing connection takes the port meanwhile.
	require.NoError(t, retry.Do(t.Context(), func(context.Context) error {
		addr = fmt.Sprint("127.0.0.1:", 10000+rand.N(20000))
		return retry.Transient(start())
	}, nil))
	stop := func() { assert.NoError(t, s.Close()) }
	defer stop()

	client := &http.Client{Transport: retryhttp.NewTransport(&http.Transport{MaxIdleConnsPerHost: 100}, d.policy)}
	defer client.CloseIdleConnections()
	d.run(t, 200, func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr, nil)
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return retryhttp.CheckResponse(resp)
	}, stop, func() { require.NoError(t, start()) })
	assert.Zero(t, d.unknown.Load(), "they only read")
}

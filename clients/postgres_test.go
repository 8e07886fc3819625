package clients

import (
	"context"
	"errors"
	"net"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/lib/pq/pqerror"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// postgresConfig is for a server that answers a query with the SQLSTATE that is its
// text, and hangs up if there is none.
func postgresConfig(t *testing.T, hosts string) *pgconn.Config {
	addr := listen(t, func(conn net.Conn) {
		backend, ready := pgproto3.NewBackend(conn, conn), &pgproto3.ReadyForQuery{TxStatus: 'I'}
		if _, err := backend.ReceiveStartupMessage(); err != nil {
			return
		}
		backend.Send(new(pgproto3.AuthenticationOk))
		for backend.Send(ready); backend.Flush() == nil; backend.Send(ready) {
			message, _ := backend.Receive()
			query, ok := message.(*pgproto3.Query)
			if !ok || query.String == "" {
				return
			}
			backend.Send(&pgproto3.ErrorResponse{Severity: "ERROR", Code: query.String})
		}
	})
	_, port, _ := net.SplitHostPort(addr)
	config, err := pgconn.ParseConfig("user=test password=test sslmode=disable host=" + hosts + " port=" + port)
	require.NoError(t, err)
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) {
		if host == "gone" {
			return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
		}
		return []string{"127.0.0.1"}, nil
	}
	return config
}

// postgresErrors returns the SQLSTATEs of errors, from lib/pq's copy of the server's list.
func postgresErrors() (states []string) {
	const symbols = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	extend := func(prefixes ...string) (longer []string) {
		for _, prefix := range prefixes {
			for _, symbol := range symbols {
				longer = append(longer, prefix+string(symbol))
			}
		}
		return longer
	}
	for _, class := range extend(extend("")...) {
		if class <= "02" || pqerror.Class(class).Name() == "" { // success and warnings
			continue
		}
		for _, state := range extend(extend(extend(class)...)...) {
			if pqerror.Code(state).Name() != "" {
				states = append(states, state)
			}
		}
	}
	return states
}

// pgx's test is whether anything was sent, so it retries nothing that a server says.
func TestComparePgx(t *testing.T) {
	conn, err := pgconn.ConnectConfig(t.Context(), postgresConfig(t, "up"))
	require.NoError(t, err)
	c := comparison{t: t}
	add := func(name string, err error) { c.add(name, pgconn.SafeToRetry(err), err) }
	for _, state := range postgresErrors() {
		add(state, conn.Exec(t.Context(), state).Close())
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	add("cancelled", conn.Exec(ended, "").Close())
	open := conn.Exec(t.Context(), "")
	add("busy", conn.Exec(t.Context(), "").Close())
	add("lost", open.Close())
	closed := conn.Exec(t.Context(), "").Close()
	add("closed", closed)
	assertClass(t, transient, closed)

	c.differs(reasons{
		"a race was lost":                       "40001 40P01 55P03",
		"the server is full":                    "53200 53300",
		"the server is starting or stopping":    "57P01 57P02 57P03",
		"the server ended an idle session":      "25P03 57P05",
		"the connection failed":                 "lost 08000 08001 08003 08004 08006",
		"the outcome is unknown":                "08007 40003",
		"their classes say nothing of a retry":  "03000 40000 53000 57000 58000 58030 58P01 58P02 58P03 XX000 XX001 XX002",
		"they may be a foreign server's outage": foreignData,
	}, reasons{"nothing was sent, but rows were left open, and will be again": "busy"})
}

const foreignData = `HV000 HV001 HV002 HV004 HV005 HV006 HV007 HV008 HV009 HV00A HV00B HV00C HV00D HV00J HV00K HV00L HV00M HV00N
	HV00P HV00Q HV00R HV010 HV014 HV021 HV024 HV090 HV091`

func TestPgxWithTwoHosts(t *testing.T) {
	refusing := func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
	}
	for hosts, want := range map[string]int{"gone,up": 3, "up,gone": 3, "gone,gone": 1} {
		down := postgresConfig(t, hosts)
		down.DialFunc = refusing
		assert.Equal(t, want, attempts(t, errorOf(pgconn.ConnectConfig(t.Context(), down))), hosts)
	}
	for _, notYet := range []error{pgconn.ErrStandbyConnection, pgconn.ErrReadOnlyConnection} {
		config := postgresConfig(t, "gone,up")
		config.ValidateConnect = func(context.Context, *pgconn.PgConn) error { return notYet }
		assertClass(t, transient, errorOf(pgconn.ConnectConfig(t.Context(), config)))
	}
}

func TestNilPgError(t *testing.T) {
	assert.Equal(t, 3, attempts(t, (*pgconn.PgError)(nil)))
}

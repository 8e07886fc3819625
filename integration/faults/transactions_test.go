//go:build unix

package faults

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/proxy"
	"github.com/retry/retry/integration/internal/sqltest"
	"github.com/retry/retry/internal/dialect"
	"github.com/retry/retry/retrysql"
)

// leavesOneEntry checks that a transaction which fails after some of it has come to
// stand is run once, and says so.
func (d *database) leavesOneEntry(t *testing.T, inTx inTx, fn txFunc) {
	t.Helper()
	sqltest.Must(t, d.direct, "DELETE FROM entries")
	err := retry.Do(t.Context(), func(ctx context.Context) error { return inTx(ctx, fn, hasty()) }, hasty())
	require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	assert.False(t, retry.HadNoEffect(err))
	assert.Equal(t, 1, d.count(t, "entries"))
}

// isRerun checks that a transaction which adds an entry and fails once ends with one.
func (d *database) isRerun(t *testing.T, inTx inTx, fail txFunc) {
	t.Helper()
	sqltest.Must(t, d.direct, "DELETE FROM entries")
	runs := 0
	require.NoError(t, inTx(t.Context(), func(ctx context.Context, tx dialect.Executor) error {
		if err := run(ctx, tx, enter); err != nil {
			return err
		}
		if runs++; runs == 1 {
			return fail(ctx, tx)
		}
		return nil
	}, hasty()))
	assert.Equal(t, 2, runs)
	assert.Equal(t, 1, d.count(t, "entries"))
}

func TestConflictIsRerun(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		d.eachForm(t, func(t *testing.T, _ *sql.DB, inTx inTx) {
			// From here on the connector knows whom to ask about a SIGNAL, even inside a wrapper.
			require.NoError(t, inTx(t.Context(), func(ctx context.Context, tx dialect.Executor) error {
				return run(ctx, tx, "DROP TABLE IF EXISTS absent")
			}, nil))
			if d.isRerun(t, inTx, d.conflict); d.Dialect == dialect.MySQL {
				d.isRerun(t, inTx, func(_ context.Context, tx dialect.Executor) error { return d.deadlock(t, tx) })
			}
		})
	})
}

func TestTransactionThatAStatementCommitted(t *testing.T) {
	ends := map[dialect.Dialect][][]string{
		dialect.PostgreSQL: {{"COMMIT"}, {"END AND CHAIN"}, {"END; BEGIN"}, {"COMMIT", "BEGIN"}},
		dialect.MySQL:      {{"COMMIT"}, {"BEGIN"}, {"COMMIT AND CHAIN"}, {"DROP TABLE IF EXISTS absent"}},
		dialect.SQLite:     {{"COMMIT"}, {"END; BEGIN"}},
	}
	each(t, sqltest.All, func(t *testing.T, d *database) {
		d.eachForm(t, func(t *testing.T, _ *sql.DB, inTx inTx) {
			for _, end := range ends[d.Dialect] {
				d.leavesOneEntry(t, inTx, func(ctx context.Context, tx dialect.Executor) error {
					return cmp.Or(run(ctx, tx, enter), run(ctx, tx, end...), d.conflict(ctx, tx))
				})
			}
		})
	})
}

func TestProcedureInATransaction(t *testing.T) {
	each(t, mysqls, func(t *testing.T, d *database) {
		const timeOut = "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1205"
		sqltest.Must(t, d.direct, "CREATE PROCEDURE own() BEGIN START TRANSACTION; "+timeOut+"; END",
			"CREATE PROCEDURE begins() START TRANSACTION", "CREATE PROCEDURE joins() "+timeOut)
		d.eachForm(t, func(t *testing.T, _ *sql.DB, inTx inTx) {
			d.leavesOneEntry(t, inTx, func(ctx context.Context, tx dialect.Executor) error { return run(ctx, tx, enter, "CALL own()") })
			d.leavesOneEntry(t, inTx, func(ctx context.Context, tx dialect.Executor) error {
				return cmp.Or(run(ctx, tx, enter, "CALL begins()"), d.deadlock(t, tx))
			})
			d.isRerun(t, inTx, func(ctx context.Context, tx dialect.Executor) error { return run(ctx, tx, "CALL joins()") })
		})
	})
}

func TestFailedStatementThatEndsTheTransaction(t *testing.T) {
	each(t, mysqls, func(t *testing.T, d *database) {
		d.eachForm(t, func(t *testing.T, _ *sql.DB, inTx inTx) {
			d.leavesOneEntry(t, inTx, func(ctx context.Context, tx dialect.Executor) error {
				return cmp.Or(run(ctx, tx, enter), retry.Conflict(run(ctx, tx, "ALTER TABLE absent ADD n integer")))
			})
		})
	})
	each(t, sqlite, func(t *testing.T, d *database) {
		d.eachForm(t, func(t *testing.T, _ *sql.DB, inTx inTx) {
			d.leavesOneEntry(t, inTx, func(ctx context.Context, tx dialect.Executor) error {
				require.Error(t, run(ctx, tx, "INSERT OR ROLLBACK INTO accounts VALUES (1, 0)"))
				return cmp.Or(run(ctx, tx, enter), errBusy)
			})
		})
	})
}

func TestWriteToMyISAM(t *testing.T) {
	each(t, mysqls, func(t *testing.T, d *database) {
		sqltest.Must(t, d.direct, "ALTER TABLE entries ENGINE = MyISAM")
		d.eachForm(t, func(t *testing.T, _ *sql.DB, inTx inTx) {
			for _, fail := range []txFunc{
				func(context.Context, dialect.Executor) error { return errBusy },
				d.conflict,
				func(_ context.Context, tx dialect.Executor) error { return d.deadlock(t, tx) },
			} {
				d.leavesOneEntry(t, inTx, func(ctx context.Context, tx dialect.Executor) error {
					return cmp.Or(run(ctx, tx, enter), fail(ctx, tx))
				})
			}
		})

		d.leavesOneEntry(t, plainUnderDo(d.connected(t, nil)), func(ctx context.Context, tx dialect.Executor) error {
			return cmp.Or(run(ctx, tx, enter), errBusy)
		})
	})
}

func TestConnectionLostAfterAWriteToMyISAM(t *testing.T) {
	each(t, mysqls, func(t *testing.T, d *database) {
		lose := func(ctx context.Context, tx dialect.Executor) error {
			d.proxy.Arm(proxy.CloseAfterCommit)
			return run(ctx, tx, "SELECT '"+proxy.Mark+"'")
		}
		d.eachForm(t, func(t *testing.T, _ *sql.DB, inTx inTx) { d.isRerun(t, inTx, lose) })
		d.isRerun(t, plainUnderDo(d.connected(t, nil)), lose)

		sqltest.Must(t, d.direct, "ALTER TABLE entries ENGINE = MyISAM")
		d.eachForm(t, func(t *testing.T, _ *sql.DB, inTx inTx) {
			d.leavesOneEntry(t, inTx, func(ctx context.Context, tx dialect.Executor) error {
				return cmp.Or(run(ctx, tx, enter), lose(ctx, tx))
			})
			d.proxy.Arm(proxy.CloseAfterCommit)
			d.leavesOneEntry(t, inTx, func(ctx context.Context, tx dialect.Executor) error { return run(ctx, tx, markedEnter) })
		})

		for name, fail := range map[string]txFunc{
			"lost": lose,
			"timed out": func(ctx context.Context, tx dialect.Executor) error {
				return run(ctx, tx, "SELECT sleep(5)")
			},
		} {
			fn := func(ctx context.Context, tx dialect.Executor) error {
				return cmp.Or(run(ctx, tx, enter), fail(ctx, tx))
			}
			timeout := retry.WithAttemptTimeout(time.Second)
			t.Run("Do/"+name, func(t *testing.T) {
				db := d.connected(t, nil)
				d.leavesOneEntry(t, func(ctx context.Context, fn txFunc, _ *retry.Policy) error {
					return plainUnderDo(db)(ctx, fn, hasty(timeout))
				}, fn)
			})
			t.Run("last attempt/"+name, func(t *testing.T) {
				for _, inTx := range []inTx{plainUnderDo(d.connected(t, nil)), d.forms(t, d.connected(t, nil))["InTx"], d.forms(t, d.bare(t))["InTx"]} {
					err := inTx(t.Context(), fn, hasty(timeout, retry.WithMaxAttempts(1)))
					require.Error(t, err)
					assert.False(t, retry.HadNoEffect(err), err)
				}
			})
		}
	})
}

// plainUnderDo is a transaction as it is written by hand, within retry.Do.
func plainUnderDo(db *sql.DB) inTx {
	return func(ctx context.Context, fn txFunc, p *retry.Policy) error {
		return retry.Do(ctx, func(ctx context.Context) error {
			tx, err := db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer func() { _ = tx.Rollback() }()
			if err := fn(ctx, tx); err != nil {
				return err
			}
			return tx.Commit()
		}, p)
	}
}

func TestCommitByTheFunctionAndThenATimeout(t *testing.T) {
	each(t, sqltest.All, func(t *testing.T, d *database) {
		d.eachForm(t, func(t *testing.T, _ *sql.DB, inTx inTx) {
			ctx, cancel := context.WithCancel(t.Context())
			err := inTx(ctx, func(ctx context.Context, tx dialect.Executor) error {
				sqltest.Must(t, tx, enter)
				require.NoError(t, tx.(interface{ Commit() error }).Commit())
				cancel()
				time.Sleep(time.Millisecond)
				return ctx.Err()
			}, nil)
			require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
			assert.Equal(t, 1, d.count(t, "entries"))
		})
	})
}

func TestTransactionThatMadeItselfReadOnly(t *testing.T) {
	each(t, postgres, func(t *testing.T, d *database) {
		d.eachForm(t, func(t *testing.T, db *sql.DB, inTx inTx) {
			require.NoError(t, inTx(t.Context(), func(ctx context.Context, tx dialect.Executor) error { return run(ctx, tx, enter) }, nil))
			session, runs := d.sessionID(t, db), 0
			err := inTx(t.Context(), func(ctx context.Context, tx dialect.Executor) error {
				runs++
				return run(ctx, tx, "SET TRANSACTION READ ONLY", enter)
			}, nil)
			require.ErrorContains(t, err, "25006")
			assert.True(t, retry.HadNoEffect(err))
			assert.Equal(t, 1, runs)
			assert.Equal(t, session, d.sessionID(t, db))
		})
	})
}

func TestTransactionOnAReadOnlySession(t *testing.T) {
	each(t, servers, func(t *testing.T, d *database) {
		if d.Driver == "postgres" {
			t.Skip("lib/pq begins each transaction READ WRITE")
		}
		d.eachForm(t, func(t *testing.T, db *sql.DB, inTx inTx) {
			readOnly := "SET SESSION TRANSACTION READ ONLY"
			if d.Is(sqltest.PostgreSQL) {
				readOnly = "SET default_transaction_read_only = on"
			}
			sqltest.Must(t, db, readOnly)
			err := inTx(t.Context(), func(ctx context.Context, tx dialect.Executor) error { return run(ctx, tx, "DELETE FROM accounts") }, nil)
			require.Error(t, err)
			assert.True(t, retry.HadNoEffect(err))
			assert.Equal(t, 2, d.count(t, "accounts"))
		})
	})
}

func TestSettingsThatMustComeFirst(t *testing.T) {
	each(t, postgres, func(t *testing.T, d *database) {
		d.eachForm(t, func(t *testing.T, _ *sql.DB, inTx inTx) {
			require.NoError(t, inTx(t.Context(), func(ctx context.Context, tx dialect.Executor) error {
				return run(ctx, tx, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", enter)
			}, nil))
		})
	})
}

func TestFirstStatementThatLosesItsConnection(t *testing.T) {
	each(t, servers, func(t *testing.T, d *database) {
		db := d.connected(t, nil)
		for i, fault := range []proxy.Fault{proxy.CloseBeforeCommit, proxy.CloseAfterCommit, proxy.ResetAfterCommit} {
			tx, err := db.Begin()
			require.NoError(t, err)
			d.proxy.Arm(fault)
			sqltest.Must(t, tx, markedEnter, enter)
			require.NoError(t, tx.Commit())
			assert.Equal(t, 2*(i+1), d.count(t, "entries"))
		}

		tx, err := db.Begin()
		require.NoError(t, err)
		sqltest.Must(t, tx, enter)
		d.proxy.Arm(proxy.CloseAfterCommit)
		require.Error(t, run(t.Context(), tx, markedEnter), "a later one has others before it")
		assert.True(t, retry.HadNoEffect(tx.Commit()), "there is no connection to send it on")
		assert.Equal(t, 6, d.count(t, "entries"))
	})
}

func TestStalePlanCostsNoSession(t *testing.T) {
	each(t, postgres, func(t *testing.T, d *database) {
		db := d.connected(t, nil)
		st, err := db.Prepare("SELECT balance FROM accounts WHERE id = 1")
		require.NoError(t, err)
		session := d.sessionID(t, db)
		sqltest.Must(t, d.direct, "ALTER TABLE accounts ALTER balance TYPE bigint")
		require.NoError(t, st.QueryRow().Scan(new(int)))
		sqltest.Must(t, d.direct, "ALTER TABLE accounts ALTER balance TYPE integer")
		require.NoError(t, retrysql.InTx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
			return tx.StmtContext(ctx, st).QueryRowContext(ctx).Scan(new(int))
		}, nil))
		assert.Equal(t, session, d.sessionID(t, db))
	})
}

// A lookAlike is PostgreSQL without settings of the user's own.
type (
	lookAlike struct {
		driver.Connector
		marks int
	}
	lookAlikeConn struct {
		*stdlib.Conn
		server *lookAlike
	}
)

func (l *lookAlike) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := l.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return lookAlikeConn{conn.(*stdlib.Conn), l}, nil
}

func (c lookAlikeConn) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	if strings.HasPrefix(text, "SET retry.") {
		c.server.marks++
		text = "SET unheard_of = 1"
	}
	return c.Conn.ExecContext(ctx, text, args)
}

func TestServerThatRefusesTheMark(t *testing.T) {
	d := newDatabase(t, sqltest.Target{Product: sqltest.PostgreSQL, Driver: "pgx"})
	server := &lookAlike{Connector: d.Connector(t, d.dsn)}
	db := sql.OpenDB(server)
	defer db.Close()
	db.SetMaxOpenConns(1)
	for _, inTx := range d.forms(t, db) {
		d.isRerun(t, inTx, d.conflict)
	}
	assert.Equal(t, 1, server.marks)
}

// markRefused is a connection on which the server does not know the mark's setting.
type markRefused struct{ net.Conn }

func (c markRefused) Write(p []byte) (int, error) {
	return c.Conn.Write(bytes.ReplaceAll(p, []byte("SET retry."), []byte("SET retry_")))
}

func TestRefusedMarkSaysNothingOfAnotherServer(t *testing.T) {
	d := newDatabase(t, sqltest.Target{Product: sqltest.PostgreSQL, Driver: "pgx"})
	transact := func(wrap func(net.Conn) net.Conn, script string) error {
		config, err := pgx.ParseConfig(d.dsn)
		require.NoError(t, err)
		config.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return wrap(conn), err
		}
		conn, err := pgx.ConnectConfig(t.Context(), config)
		require.NoError(t, err)
		defer conn.Close(t.Context())
		return retrysql.InNativeTx(t.Context(), conn, pgx.TxOptions{}, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, script)
			return err
		}, hasty())
	}
	require.NoError(t, transact(func(c net.Conn) net.Conn { return markRefused{c} }, "SELECT 1"))

	err := transact(func(c net.Conn) net.Conn { return c }, enter+"; COMMIT; BEGIN; DO $$ BEGIN RAISE serialization_failure; END $$")
	require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
	assert.Equal(t, 1, d.count(t, "entries"))
}

//go:build unix

package recipes

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"path/filepath"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/proxy"
	"github.com/retry/retry/integration/internal/server"
	"github.com/retry/retry/retrysql"
	"github.com/retry/retry/retrytest"
)

func TestAPaymentExactlyOnce(t *testing.T) {
	ctx, driver, dsn := t.Context(), "sqlite", filepath.Join(t.TempDir(), "bank.db")

	db, err := retrysql.Open(driver, dsn, nil, retrysql.WithReceipts("receipts"))
	if err == nil {
		err = retrysql.CreateReceipts(ctx, db, "receipts")
	}

	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec("CREATE TABLE accounts AS SELECT 'ann' AS id, 1000 AS cents")
	require.NoError(t, err)
	const user, requestID = "ann", "request-1"
	pay := func(body []byte) (int, error) {
		key := retrysql.Key{Scope: user, ID: requestID, Fingerprint: body}
		left, err := retrysql.InTxValue(retrysql.Once(ctx, key), db, nil, func(ctx context.Context, tx *sql.Tx) (left int, err error) {
			err = tx.QueryRowContext(ctx, "UPDATE accounts SET cents = cents - 250 WHERE id = $1 RETURNING cents", user).Scan(&left)
			return left, err
		}, nil)
		return left, err
	}

	for range 2 {
		left, err := pay([]byte("one coffee"))
		require.NoError(t, err)
		assert.Equal(t, 750, left)
	}
	_, err = pay([]byte("one tea"))
	assert.ErrorIs(t, err, retrysql.ErrKeyReused)
}

func TestAClientWithNoAdapter(t *testing.T) {
	logging.Disable()
	s, err := server.Redis()
	server.Require(t, err)
	defer s.Close()
	p, err := proxy.Listen(s.Addr)
	require.NoError(t, err)
	defer p.Close()
	ctx, addr, key := retrytest.Context(t), p.Addr(), proxy.Mark

	rdb := redis.NewClient(&redis.Options{Addr: addr, MaxRetries: -1}) // its own retries repeat writes
	reads := retry.MustNew()
	writes, _ := reads.With(retry.WithAtMostOnce())
	increment := func(ctx context.Context) error {
		err := rdb.Incr(ctx, key).Err()
		var op *net.OpError
		var refusal redis.Error
		if errors.As(err, &refusal) || errors.Is(err, redis.ErrPoolTimeout) || errors.As(err, &op) && op.Op == "dial" {
			return retry.NoEffect(err) // a single command that was refused, or never sent
		}
		return err
	}
	err = retry.Do(ctx, increment, writes)

	defer rdb.Close()
	require.NoError(t, err)
	p.Arm(proxy.CloseAfterCommit)
	require.ErrorIs(t, retry.Do(ctx, increment, writes), retry.ErrOutcomeUnknown)
	p.Arm(proxy.CloseAfterCommit)
	n, err := retry.DoValue(ctx, func(ctx context.Context) (int, error) { return rdb.Get(ctx, key).Int() }, reads)
	require.NoError(t, err)
	assert.Equal(t, 2, n)

	require.NoError(t, rdb.ConfigSet(ctx, "min-replicas-to-write", "1").Err())
	err = retry.Do(ctx, increment, writes)
	assert.ErrorIs(t, err, retry.ErrMaxAttempts)
	assert.True(t, retry.HadNoEffect(err))
}

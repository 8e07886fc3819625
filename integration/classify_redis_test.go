//go:build unix

package integration

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/integration/internal/proxy"
)

func init() { logging.Disable() }

func openRedis(t *testing.T, o redis.Options) *redis.Client {
	o.MaxRetries, o.DialerRetries = -1, 1
	c := redis.NewClient(&o)
	t.Cleanup(func() { c.Close() })
	return c
}

func command(c *redis.Client, args ...any) func(context.Context) error {
	return func(ctx context.Context) error { return c.Do(ctx, args...).Err() }
}

func TestClassifyRedis(t *testing.T) {
	addr := redisServer.get(t).Addr
	c := openRedis(t, redis.Options{Addr: addr, PoolSize: 2})
	must := func(args ...any) { require.NoError(t, command(c, args...)(t.Context())) }
	must("SET", "key", "text")
	must("ACL", "SETUSER", "reader", "on", ">right", "+get", "allkeys")
	as := func(password string) *redis.Client {
		return openRedis(t, redis.Options{Addr: addr, Username: "reader", Password: password})
	}

	assertClass(t, retry.ClassPermanent, "redis: nil", command(c, "GET", "absent"))
	assertClass(t, retry.ClassPermanent, "syntax", command(c, "SET", "key", "text", "SOON"))
	assertClass(t, retry.ClassPermanent, "WRONGTYPE", command(c, "LPOP", "key"))
	assertClass(t, retry.ClassPermanent, "WRONGPASS", command(as("wrong"), "GET", "key"))
	assertClass(t, retry.ClassPermanent, "NOPERM", command(as("right"), "DEL", "key"))
	assertClass(t, retry.ClassPermanent, "marshal", command(c, "SET", "key", struct{}{}))

	assertClass(t, retry.ClassConflict, "transaction failed", func(ctx context.Context) error {
		return c.Watch(ctx, func(tx *redis.Tx) error {
			must("SET", "key", "theirs")
			_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Set(ctx, "key", "ours", 0).Err() })
			return err
		}, "key")
	})

	for _, tc := range []struct {
		setting, on, off, text string
		want                   retry.Class
	}{
		{"min-replicas-to-write", "1", "0", "NOREPLICAS", retry.ClassTransient},
		{"maxmemory", "1", "0", "OOM", retry.ClassPermanent},
	} {
		must("CONFIG", "SET", tc.setting, tc.on)
		assertClass(t, tc.want, tc.text, command(c, "SET", "key", "text"))
		must("CONFIG", "SET", tc.setting, tc.off)
	}

	must("REPLICAOF", "127.0.0.1", "0") // port 0 has no listener
	assertClass(t, retry.ClassTransient, "READONLY", command(c, "SET", "key", "text"))
	assertClass(t, retry.ClassTransient, "READONLY", command(c, "EVAL", "return redis.call('SET', 'key', 'text')", 0))
	must("REPLICAOF", "NO", "ONE")

	for reply, want := range map[string]retry.Class{ // states that one server is not in for long, if at all
		"LOADING Redis is loading the dataset in memory": retry.ClassTransient,
		"CLUSTERDOWN The cluster is down":                retry.ClassTransient,
		"ERR max number of clients reached":              retry.ClassThrottled,
	} {
		assertClass(t, want, reply, command(c, "EVAL", "return redis.error_reply(ARGV[1])", 0, reply))
	}

	// go-redis takes a full server's refusal for ignorance of HELLO, and reports
	// the closed connection that follows.
	must("CONFIG", "SET", "maxclients", "1")
	defer must("CONFIG", "SET", "maxclients", "100")
	err := retry.Do(t.Context(), command(openRedis(t, redis.Options{Addr: addr}), "PING"), new(history).policy(retry.WithUnknownErrorsPermanent()))
	require.ErrorIs(t, err, retry.ErrMaxAttempts)
}

func TestClassifyRedisClient(t *testing.T) {
	addr := redisServer.get(t).Addr
	c := openRedis(t, redis.Options{Addr: addr, PoolSize: 1, PoolTimeout: time.Millisecond})
	held := c.Conn()
	require.NoError(t, held.Ping(t.Context()).Err())
	assertClass(t, retry.ClassThrottled, "pool timeout", command(c, "PING"))
	require.NoError(t, held.Close())
	require.NoError(t, c.Close())
	assertClass(t, retry.ClassPermanent, "closed", command(c, "PING"))

	gone, err := proxy.Listen(addr)
	require.NoError(t, err)
	require.NoError(t, gone.Close())
	assertClass(t, retry.ClassTransient, "refused", command(openRedis(t, redis.Options{Addr: gone.Addr()}), "PING"))
}

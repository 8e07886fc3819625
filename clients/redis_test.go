package clients

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
)

// redisIncr returns the error that a client with one retry makes of a server's
// answer to INCR, and how often it sent that.
func redisIncr(t *testing.T, answer string) (sent int64, err error) {
	var incrs atomic.Int64
	addr := listen(t, func(conn net.Conn) {
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			switch lines.Text() {
			case "hello":
				_, _ = io.WriteString(conn, "-ERR unknown command\r\n")
			case "incr":
				incrs.Add(1)
				fmt.Fprintf(conn, "-%s\r\n", answer)
			}
		}
	})
	client := redis.NewClient(&redis.Options{Addr: addr, Protocol: 2, DisableIdentity: true, MaxRetries: 1, MinRetryBackoff: -1})
	defer client.Close()
	err = client.Incr(t.Context(), "key").Err()
	return incrs.Load(), err
}

// The words are those that begin an error in Redis 7.
func TestCompareRedis(t *testing.T) {
	answers := map[string]string{
		"clients": "ERR max number of clients reached",
		"script":  "ERR Error running script (call to f_1): @user_script:1: -READONLY You can't write against a read only replica.",
	}
	for word := range strings.FieldsSeq(`ASK BUSY BUSYGROUP BUSYKEY CLUSTERDOWN CROSSSLOT DENIED ERR EXECABORT INPROG INVALIDOBJ IOERR
		LOADING MASTERDOWN MISCONF MOVED NOAUTH NOGOODSLAVE NOGROUP NOMASTERLINK NOPERM NOPROTO NOQUORUM NOREPLICAS NOSCRIPT
		NOTBUSY OOM READONLY TRYAGAIN UNBLOCKED UNKILLABLE WRONGPASS WRONGTYPE`) {
		answers[word] = word + " no"
	}
	c := comparison{t: t}
	for name, answer := range answers {
		sent, err := redisIncr(t, answer)
		c.add(name, sent > 1, err)
	}
	c.differs(reasons{
		"a script is still running":                       "BUSY",
		"a blocked command was ended by a failover":       "UNBLOCKED",
		"MIGRATE timed out":                               "IOERR",
		"a slot is moving; the cluster client follows it": "ASK MOVED",
		"a failover or a replica is not ready yet":        "INPROG NOGOODSLAVE NOMASTERLINK NOQUORUM",
	}, nil)
}

func TestRedisScriptKeepsItsWrites(t *testing.T) {
	_, err := redisIncr(t, "WRONGTYPE Operation against a key holding the wrong kind of value")
	assert.True(t, retry.HadNoEffect(err))
	_, err = redisIncr(t, "WRONGTYPE Operation against a key holding the wrong kind of value script: 1f, on @user_script:2.")
	assertClass(t, permanent, err)
	assert.False(t, retry.HadNoEffect(err))
	assert.False(t, retry.HadNoEffect(redis.Nil))
}

//go:build unix

package integration

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

const (
	// For each stack. After the long stop, the default policy leaves the calls of all
	// fifteen under 10 s to be worked off, which a busy machine must manage.
	callsPerSecond = 20
	longStop       = 20 * time.Second
	readOnlyFor    = 1500 * time.Millisecond
	// noticeWithin is how long a connection can outlive its server: through a proxy
	// and a pooler, on a busy machine.
	noticeWithin = time.Second
)

// TestOutages takes every stack at once through a crash, a long stop and a switch
// to the standby, in real time and with the default policy.
func TestOutages(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes most of a minute")
	}
	t.Parallel()
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		c := postgresCluster(t)
		outages(t, c, postgresStacks, "INT", func(tr *traffic) {
			// The old primary comes back as a standby while the name still leads to it.
			c.awaitStandby(t)
			tr.cut(func() { c.primary.Stop("INT") })
			require.NoError(t, c.primary.Demote())
			require.NoError(t, c.primary.Start())
			time.Sleep(readOnlyFor)
			c.run(t, c.standby, "SELECT pg_promote()")
		})
	})
	t.Run("MariaDB", func(t *testing.T) {
		t.Parallel()
		c := mariadbCluster(t)
		outages(t, c, mariadbStacks, "TERM", func(tr *traffic) {
			c.run(t, c.primary, "SET GLOBAL read_only = ON")
			tr.readOnlyAt = time.Now()
			time.Sleep(readOnlyFor)
			c.catchUp(t)
			c.run(t, c.standby, "STOP SLAVE", "SET GLOBAL read_only = OFF")
		})
	})
}

// awaitStandby waits until PostgreSQL's standby is streaming, so that a clean
// shutdown hands it everything.
func (c *cluster) awaitStandby(t *testing.T) {
	primary := pgxDriver.wrap(c.open(t, c.primary))
	eventually(t, "the standby streams", func() bool {
		return primary.mustNumber(t, "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'") == 1
	})
}

func outages(t *testing.T, c *cluster, stacks []stack, shutdown string, promote func(*traffic)) {
	tr := &traffic{calls: make([][]*sqlCall, len(stacks))}
	for _, s := range stacks {
		tr.apps = append(tr.apps, c.app(t, s, false, nil))
	}
	c.run(t, c.primary, "CREATE INDEX by_id ON entries (id)")

	tr.during(t, "crash", func() {
		tr.cut(c.primary.Crash)
		require.NoError(t, c.primary.Start())
	})
	tr.during(t, "stop", func() {
		tr.cut(func() { c.primary.Stop(shutdown) })
		time.Sleep(longStop)
		require.NoError(t, c.primary.Start())
	})
	tr.during(t, "switch", func() {
		promote(tr)
		c.primary, c.standby = c.standby, c.primary
		c.point(c.primary)
	})

	entries := c.entries(t)
	for i, s := range stacks {
		t.Run(s.String(), func(t *testing.T) { tr.audit(t, s, tr.calls[i], entries) })
	}
}

// An sqlCall is a read or a write of an application.
type sqlCall struct {
	id         int
	write      bool
	fault      string
	start, end time.Time
	err        error
}

// traffic is the calls of some applications, which do not wait for one another.
type traffic struct {
	apps  []app
	calls [][]*sqlCall // for each
	ids   int
	cuts  [][2]time.Time // when connections were being broken

	readOnlyAt time.Time // when the primary had turned read-only under its connections
}

// during sends traffic from before a fault until after it, and waits for its end.
func (tr *traffic) during(t *testing.T, name string, fault func()) {
	var wg sync.WaitGroup
	stop := make(chan struct{})
	defer wg.Wait()
	defer close(stop)
	wg.Go(func() {
		for turn, tick := 0, time.Tick(time.Second/time.Duration(callsPerSecond*len(tr.apps))); ; turn++ {
			select {
			case <-stop:
				return
			case <-tick:
			}
			tr.ids++
			i, c := turn%len(tr.apps), &sqlCall{id: tr.ids, write: rand.N(2) == 0, fault: name, start: time.Now()}
			tr.calls[i] = append(tr.calls[i], c)
			wg.Go(func() {
				if c.write {
					c.err = tr.apps[i].write(t.Context(), c.id)
				} else {
					c.err = tr.apps[i].read(t.Context(), c.id)
				}
				c.end = time.Now()
			})
		}
	})
	time.Sleep(time.Second)
	fault()
	time.Sleep(2 * time.Second)
}

// cut runs something that breaks connections.
func (tr *traffic) cut(stop func()) {
	from := time.Now()
	stop()
	tr.cuts = append(tr.cuts, [2]time.Time{from, time.Now().Add(noticeWithin)})
}

// wasCut reports whether c can have been on a connection as that broke.
func (tr *traffic) wasCut(c *sqlCall) bool {
	for _, cut := range tr.cuts {
		if c.end.After(cut[0]) && c.start.Before(cut[1]) {
			return true
		}
	}
	return false
}

// mayCommitLate reports whether c can have been between its INSERT and its COMMIT as the
// primary turned read-only. GORM has had the INSERT's result, so the connector cannot begin again.
func (tr *traffic) mayCommitLate(s stack, c *sqlCall) bool {
	return s.layer == "gorm" && c.write && c.fault == "switch" && c.start.Before(tr.readOnlyAt)
}

func (tr *traffic) audit(t *testing.T, s stack, calls []*sqlCall, entries map[int]int) {
	failed := map[string]int{}
	var applied int
	var longest time.Duration
	for _, c := range calls {
		longest = max(longest, c.end.Sub(c.start))
		switch n := entries[c.id]; {
		case c.err == nil && c.write:
			assert.Equal(t, 1, n, "%s: write %d was acknowledged", c.fault, c.id)
		case c.err == nil:
		case tr.mayCommitLate(s, c):
			failed[c.fault]++
			assert.ErrorContains(t, c.err, "Error 1290")
			assert.True(t, retry.HadNoEffect(c.err), "write %d: %v", c.id, c.err)
			assert.Zero(t, n, "write %d was refused", c.id)
		case !c.write || !tr.wasCut(c):
			assert.NoError(t, c.err, "%s: write %v, after %v", c.fault, c.write, c.end.Sub(c.start))
		default:
			failed[c.fault]++
			applied += n
			assert.ErrorIs(t, c.err, retry.ErrOutcomeUnknown, "%s: write %d", c.fault, c.id)
			assert.LessOrEqual(t, n, 1, "%s: write %d: %v", c.fault, c.id, c.err)
			if s.layer == "gorm" {
				assert.ErrorContains(t, c.err, "COMMIT", "its writes are transactions, which are begun again")
			}
		}
	}
	for fault, n := range failed {
		assert.LessOrEqual(t, n, poolSize, "%s: a connection has one reply to lose", fault)
	}
	t.Logf("%d calls, the longest %.1f s; failed: %v, of which applied: %d", len(calls), longest.Seconds(), failed, applied)
}

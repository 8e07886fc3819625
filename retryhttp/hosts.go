package retryhttp

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/retry/retry"
)

// A table remembers at least this many hosts, and at most twice as many.
const hostsPerGeneration = 1024

// A host is what a transport has learned about one host and port.
type host struct {
	name   string
	policy *retry.Policy
	http1  atomic.Bool // its latest answer to a write came over HTTP/1
}

// A hostTable holds the hosts in recent use. When the young generation is full
// it replaces the old one, so a host is forgotten once a whole generation has
// passed without it. That needs no clock, list or goroutine.
type hostTable struct {
	policy *retry.Policy        // forked for each host
	latest atomic.Pointer[host] // spares a client of one host the lock

	mu         sync.Mutex
	young, old map[string]*host
}

func (t *hostTable) lookup(name string) *host {
	if h := t.latest.Load(); h != nil && h.name == name {
		return h
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.young[name]
	if h == nil {
		if h = t.old[name]; h == nil {
			// The name is cut from a URL, all of which it would keep alive.
			h = &host{name: strings.Clone(name), policy: t.policy.Fork()}
		}
		if t.young == nil || len(t.young) == hostsPerGeneration {
			t.young, t.old = make(map[string]*host), t.young
		}
		t.young[h.name] = h
	}
	t.latest.Store(h)
	return h
}

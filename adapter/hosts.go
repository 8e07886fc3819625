package adapter

import (
	"strings"
	"sync"
	"sync/atomic"
)

// A table remembers at least this many hosts, and at most twice as many.
const hostsPerGeneration = 1024

// Hosts gives each host of a client a policy of its own, so that one that is
// down does not spend the budget of the others. T is a *retry.Policy, or
// whatever else the adapter keeps for a host. It is safe for concurrent use.
//
// The first host gets the value that the table was made with, so a client of one
// host draws on the budget of the user's own policy. Each further host gets its
// ForHost, which is forgotten after 1,024 to 2,048 others have been used.
type Hosts[T interface{ ForHost(name string) T }] struct {
	base  T
	first atomic.Pointer[host[T]] // found without the lock

	// When the young generation is full it replaces the old one. That needs no
	// clock, list or goroutine.
	mu         sync.Mutex
	young, old map[string]*host[T]
}

type host[T any] struct {
	name  string
	value T
}

// NewHosts returns a table for base. A nil policy has no budget, so pass a user's
// policy through its method With.
func NewHosts[T interface{ ForHost(name string) T }](base T) *Hosts[T] { return &Hosts[T]{base: base} }

// Get returns the value for a host.
func (t *Hosts[T]) Get(name string) T {
	if h := t.first.Load(); h != nil && h.name == name {
		return h.value
	}
	return t.find(name).value
}

func (t *Hosts[T]) find(name string) *host[T] {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Names are cloned since they are cut from URLs, which they would keep alive.
	if t.first.Load() == nil {
		t.first.Store(&host[T]{strings.Clone(name), t.base})
	}
	if h := t.first.Load(); h.name == name {
		return h
	}
	h := t.young[name]
	if h == nil {
		if h = t.old[name]; h == nil {
			name = strings.Clone(name)
			h = &host[T]{name, t.base.ForHost(name)}
		}
		if t.young == nil || len(t.young) == hostsPerGeneration {
			t.young, t.old = make(map[string]*host[T]), t.young
		}
		t.young[h.name] = h
	}
	return h
}

package retrygrpc

import (
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/retry/retry"
)

// maxForks bounds the memory of a client that dials ever new addresses.
const maxForks = 1024

// targets gives each target a policy of its own, so that where connections share
// an interceptor, one that is down does not spend the budget of the others.
type targets struct {
	base  *retry.Policy
	first atomic.Pointer[string] // the target that has base itself

	mu    sync.RWMutex
	forks map[string]*retry.Policy
}

func (t *targets) policy(cc *grpc.ClientConn) *retry.Policy {
	if cc == nil {
		return t.base
	}
	if t.first.Load() == nil {
		t.first.CompareAndSwap(nil, new(cc.Target()))
	}
	if *t.first.Load() == cc.Target() {
		return t.base
	}
	return t.fork(cc.Target())
}

func (t *targets) fork(target string) *retry.Policy {
	t.mu.RLock()
	p := t.forks[target]
	t.mu.RUnlock()
	if p != nil {
		return p
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.forks[target]; p != nil {
		return p
	}
	if t.forks == nil {
		t.forks = make(map[string]*retry.Policy)
	}
	for evicted := range t.forks { // in random order
		if len(t.forks) < maxForks {
			break
		}
		delete(t.forks, evicted)
	}
	p = t.base.Fork()
	t.forks[target] = p
	return p
}

package retry

import (
	"iter"
	"strings"
	"sync/atomic"

	"github.com/retry/retry/internal/weakset"
)

// ForHost is [Policy.Fork] for a further host of the same client, as adapters need
// it. For as long as the result is in use, its budget counts in the [Budget.State] of
// p's, and [Budget.Hosts] lists it.
func (p *Policy) ForHost(name string) *Policy {
	q := p.Fork()
	if p = p.orDefault(); p.ownBudget {
		q.budget.hosts.name.Store(&name)
		p.budget.hosts.others.Add(q.budget)
	}
	return q
}

// hosts is what a budget knows of the hosts behind an adapter.
type hosts struct {
	name   atomic.Pointer[string] // of its own
	others weakset.Set[Budget]    // so that an adapter can forget a host
}

// call notes the host of a call, if it is the first.
func (h *hosts) call(name string) {
	if name != "" && h.name.Load() == nil {
		own := strings.Clone(name) // it is cut from a URL, which it would keep alive
		h.name.CompareAndSwap(nil, &own)
	}
}

// Hosts yields the state of each host that a transport or an interceptor has called
// under the policy of b. The first is the host that draws on b itself, whose name is
// empty if there is none, or if b came from [NewBudget] and so serves all. The others
// come in no order.
func (b *Budget) Hosts() iter.Seq2[string, BudgetState] {
	return func(yield func(string, BudgetState) bool) {
		if b == nil || b.state == nil || !yield(b.own()) {
			return
		}
		for other := range b.hosts.others.All {
			if !yield(other.own()) {
				return
			}
		}
	}
}

func (b *Budget) own() (host string, s BudgetState) {
	if name := b.hosts.name.Load(); name != nil {
		host = *name
	}
	return host, b.read()
}

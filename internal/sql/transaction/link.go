package transaction

import (
	"context"
	"sync"

	"github.com/retry/retry/internal/sql/statement"
)

// A link joins an attempt of Run to the Tx beneath it, if there is one. It goes down in
// the context of BEGIN, so database/sql and any wrappers pass it on. The Tx of a plain
// transaction has a nil link.
type link struct {
	call context.Context // outlasts the attempt

	mu sync.Mutex // database/sql may roll back on a goroutine of its own
	news
}

// news is what one end of a link tells the other.
type news struct {
	sender   *statement.Sender // nil if there is no Tx
	proven   bool              // it committed, on a database that has been seen to take writes
	demoted  bool              // it met a demoted primary, whose sessions have been retired
	noWait   bool              // it was refused a lock that it would not wait for
	repeated bool              // its key has been used, and result is the first transaction's
	result   []byte
}

type linkKey struct{}

func linkOf(ctx context.Context) *link {
	l, _ := ctx.Value(linkKey{}).(*link)
	return l
}

func (l *link) tell(change func(*news)) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		change(&l.news)
	}
}

func (l *link) read() (n news) {
	l.tell(func(now *news) { n = *now })
	return n
}

func (l *link) attach(s *statement.Sender) { l.tell(func(n *news) { n.sender = s }) }
func (l *link) prove()                     { l.tell(func(n *news) { n.proven = true }) }
func (l *link) demote()                    { l.tell(func(n *news) { n.demoted = true }) }
func (l *link) refuseToWait()              { l.tell(func(n *news) { n.noWait = true }) }
func (l *link) repeat(result []byte)       { l.tell(func(n *news) { n.repeated, n.result = true, result }) }
func (l *link) store(result []byte)        { l.tell(func(n *news) { n.result = result }) }
func (l *link) resultToStore() []byte      { return l.read().result }

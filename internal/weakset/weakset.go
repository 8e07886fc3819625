// Package weakset has a set that does not keep its members alive.
package weakset

import (
	"runtime"
	"sync"
	"weak"
)

// A Set forgets a member once nothing else refers to it. It is safe for concurrent
// use, and the zero Set is empty.
type Set[T any] struct{ refs sync.Map }

// Add adds v, unless it is a member already.
func (s *Set[T]) Add(v *T) {
	ref := weak.Make(v)
	if _, known := s.refs.LoadOrStore(ref, nil); !known {
		// The set is held weakly too, or a member that outlives its owner would keep that.
		set := weak.Make(s)
		runtime.AddCleanup(v, func(ref weak.Pointer[T]) {
			if s := set.Value(); s != nil {
				s.refs.Delete(ref)
			}
		}, ref)
	}
}

// All yields the members, in no order.
func (s *Set[T]) All(yield func(*T) bool) {
	for ref := range s.refs.Range {
		if v := ref.(weak.Pointer[T]).Value(); v != nil && !yield(v) {
			return
		}
	}
}

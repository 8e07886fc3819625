package record

import "maps"

// A Database is one on which transactions are rolled back.
type Database interface {
	// MayKeepWrites reports whether it may have a table that a rollback leaves as it is.
	MayKeepWrites() bool
}

// A Rollback is the undoing that a transaction needs if it fails. Only the transaction's
// own session can verify that, and it may be lost. The zero Rollback has nobody to tell.
type Rollback struct {
	record *Record
	db     Database
}

// Unverified announces that a transaction under r, which may be nil, is about to write.
func (r *Record) Unverified(db Database) Rollback {
	b := Rollback{r, db}
	b.count(1)
	return b
}

// Verified says that the transaction has been committed, or that the server has told
// what became of its writes. Further calls do nothing.
func (b *Rollback) Verified() {
	b.count(-1)
	*b = Rollback{}
}

func (b Rollback) count(n int) {
	for above := range b.record.hearers(true) {
		above.note(func(l *log) {
			if l.unverified == nil {
				l.unverified = make(map[Database]int)
			}
			l.unverified[b.db] += n
		})
	}
}

// RepeatsUnverified reports whether a transaction under r may repeat one on db whose
// rollback was never verified, with no word that this is safe.
func (r *Record) RepeatsUnverified(db Database) (repeats bool) {
	for above, unsafe := range r.hearers(true) {
		if unsafe && above.kind != Idempotent && above.first != nil {
			above.note(func(l *log) { repeats = repeats || l.inherited[db] })
		}
	}
	return repeats
}

// MayHaveKeptWrites reports whether the writes of a transaction that failed under r, or
// under an earlier run, may stand.
func (r *Record) MayHaveKeptWrites() bool {
	for db := range r.unverified() {
		if db.MayKeepWrites() {
			return true
		}
	}
	return false
}

// unverified returns the databases with such a rollback, in this run or an earlier one.
func (r *Record) unverified() (dbs map[Database]bool) {
	if r == nil || r.log.Load() == nil {
		return nil
	}
	r.note(func(l *log) {
		dbs = make(map[Database]bool)
		maps.Copy(dbs, l.inherited)
		for db, n := range l.unverified {
			if n > 0 {
				dbs[db] = true
			}
		}
	})
	return dbs
}

package dialect

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
	"unicode/utf8"
)

// A Text is what the words of some SQL prove, in each dialect. So it can be read
// before the dialect is known, and judged after. For [Unknown], a text is plain, a
// query or a read only if it is so in every dialect.
//
// Words do not show what a view, a trigger or an operator does, nor that a table
// cannot roll back: see [Dialect.Undid]. The zero Text is that of no statements.
type Text struct{ in [dialects]traits }

// traits are what is against a text, so that those of its parts add up.
type traits uint8

const (
	notPlain traits = 1 << iota
	notQuery
	hasSteps
	mayBeginTx
	mayEndTx
	calls // a function that is not among the built-in ones
	changes
	noWait

	stepwise = notPlain | hasSteps
	anything = stepwise | notQuery | mayBeginTx | mayEndTx
)

// IsPlain reports whether t is one statement of a form that takes effect whole or
// not at all. Anything else may commit as it goes.
func (t Text) IsPlain(d Dialect) bool { return t.in[d]&notPlain == 0 }

// IsQuery reports whether t is a plain SELECT, or the like, which changes nothing
// unless through a function.
func (t Text) IsQuery(d Dialect) bool { return t.in[d]&(notPlain|notQuery) == 0 }

// IsRead reports whether t is a query that calls only common built-in functions.
func (t Text) IsRead(d Dialect) bool { return t.in[d]&(notPlain|notQuery|calls) == 0 }

// IsOneStep reports whether t is one statement, of whatever form, that is not known
// to work in steps, as a procedure does. Every plain text is.
func (t Text) IsOneStep(d Dialect) bool { return t.in[d]&hasSteps == 0 }

// MayBeginTx reports whether t, sent outside a transaction, may leave one open, or
// hold tables locked as one does.
func (t Text) MayBeginTx(d Dialect) bool { return t.in[d]&mayBeginTx != 0 }

// KeepsTx reports whether t, sent within a transaction, can neither commit nor end
// it, unless the server rolls it back for an error. Every plain text does.
func (t Text) KeepsTx(d Dialect) bool { return t.in[d]&mayEndTx == 0 }

// Changes reports whether t changes rows or the schema on its face, so that a server
// that has accepted it takes writes. False proves nothing.
func (t Text) Changes(d Dialect) bool { return t.in[d]&changes != 0 }

// NoWait reports whether t asks to fail rather than wait for a lock.
func (t Text) NoWait(d Dialect) bool { return t.in[d]&noWait != 0 }

// And returns the Text of which holds only what holds of both t and u, as for the
// statements of one transaction or batch.
func (t Text) And(u Text) Text {
	for d := range t.in {
		t.in[d] |= u.in[d]
	}
	return t
}

// A program sends the same few texts again and again, and reading one takes longer
// than all else that is done for a statement.
var (
	recent [512]atomic.Pointer[reading]
	seed   = maphash.MakeSeed()
)

const longestRemembered = 4 << 10

type reading struct {
	sql  string // a copy, since the original may be cut from something large
	text Text
}

// Read reads sql for a server of dialect d, in time that is linear in its length. Of
// the other dialects it may prove nothing, unless d is Unknown.
func (d Dialect) Read(sql string) Text {
	if len(sql) > longestRemembered {
		return d.read(sql)
	}
	slot := &recent[maphash.String(seed, sql)%uint64(len(recent))]
	r := slot.Load()
	if r == nil || r.sql != sql {
		r = &reading{strings.Clone(sql), Unknown.read(sql)}
		slot.Store(r)
	}
	return r.text
}

func (d Dialect) read(sql string) (t Text) {
	// Some servers stop at a zero byte, and in encodings such as GBK a backslash or a
	// backtick can be half of a character.
	legible := utf8.ValidString(sql) && !strings.Contains(sql, "\x00")
	for each := PostgreSQL; each < dialects; each++ {
		if t.in[each] = anything; legible && (d == each || d == Unknown) {
			t.in[each] = each.readUnderAllSettings(sql)
		}
		t.in[Unknown] |= t.in[each]
	}
	return t
}

func (d Dialect) readUnderAllSettings(sql string) traits {
	always, sometimes := syntaxes[d].always, syntaxes[d].sometimes.bearingOn(sql)
	t := d.readScript(scanner{syntax: always, rest: sql})
	for subset := sometimes; subset != 0; subset = (subset - 1) & sometimes {
		t |= d.readScript(scanner{syntax: always | subset, rest: sql})
	}
	return t
}

func (d Dialect) readScript(s scanner) (t traits) {
	statements := 0
	for s.rest != "" {
		st := statement{dialect: d}
		for tok := s.next(); tok.kind != end && tok.text != ";"; tok = s.next() {
			if tok.kind == unreadable {
				return t | anything
			}
			st.add(tok)
		}
		if st.tokens > 0 {
			statements++
			t |= st.traits()
		}
	}
	switch {
	case statements == 0:
		t |= notPlain
	case statements > 1:
		t |= stepwise
	}
	return t
}

package dialect

import (
	"slices"
	"strings"
)

// A statement gathers the traits of the tokens between two semicolons.
type statement struct {
	dialect Dialect
	tokens  int
	verb    keyword    // the first token past any parentheses
	hasVerb bool       // even if it is no keyword
	last    [3]keyword // the latest first
	named   bool       // the last token may be the name of a function
	found   traits
	partial bool // it is ROLLBACK TO, which ends nothing
	tsql    tsqlBatch
}

func (k keyword) is(texts ...string) bool { return slices.Contains(texts, k.text) }

func (s *statement) add(t token) {
	k := t.keyword()
	if !s.hasVerb && k.text != "(" {
		s.verb, s.hasVerb = k, true
	}
	writes := k.has(changesRows) && !s.namesALock(k)
	switch {
	case writes, k.text == "into":
		s.found |= notQuery
		if writes && s.verb.text == "with" {
			s.found |= changes
		}
	case s.isCall(k):
		s.found |= calls
	case k.text == "nowait", t.text == "0" && s.last[0].text == "wait":
		s.found |= noWait
	case k.text == "to" && s.verb.text == "rollback":
		s.partial = true
	case k.text == "chain" && s.verb.is("commit", "end", "rollback", "abort"):
		s.found |= mayBeginTx
	}
	s.found |= s.exception(t, k)
	if s.dialect == SQLServer {
		s.found |= s.tsql.add(k, s.last[0], s.tokens == 0, writes)
	}
	s.tokens++
	s.named = t.kind != symbol || t.text == "$" // on MySQL, $ and 1e are names
	s.last[2], s.last[1], s.last[0] = s.last[1], s.last[0], k
}

// namesALock reports whether k ends FOR UPDATE or FOR NO KEY UPDATE.
func (s *statement) namesALock(k keyword) bool {
	return k.text == "update" &&
		(s.last[0].text == "for" || s.last[0].text == "key" && s.last[1].text == "no" && s.last[2].text == "for")
}

// isCall reports whether k shows a call that may change something: of a function, of
// a sequence, or MySQL's assignment to a variable.
func (s *statement) isCall(k keyword) bool {
	switch k.text {
	case "(":
		return s.named && !isHarmlessCall(s.last[0], s.last[1])
	case "for":
		return s.last[0].text == "value" && s.last[1].text == "next"
	case "=":
		return s.last[0].text == ":"
	}
	return k.text == "nextval"
}

// isHarmlessCall judges the name before a parenthesis, with the token before that.
// Words that are not reserved are syntax only in their place.
func isHarmlessCall(name, before keyword) bool {
	switch {
	case before.is(".", "$"): // it is only the end of the name
		return false
	case before.is("as", "with", "recursive"): // a type, or a table with its columns
		return true
	case name.is("over", "filter"):
		return before.text == ")"
	case name.text == "by":
		return before.is("order", "group", "partition")
	}
	return name.has(harmlessCall)
}

// exception returns what t takes away from a statement whose verb is on the list.
func (s *statement) exception(t token, k keyword) traits {
	switch s.dialect {
	case PostgreSQL:
		if k.text == "concurrently" || k.text == "subscription" && s.tokens == 1 && s.verb.has(changesSchema) {
			return stepwise
		}
		if k.text == "transaction" && s.verb.text == "prepare" {
			return anything
		}
	case MySQL:
		if k.is("outfile", "dumpfile") {
			return stepwise
		}
		if s.verb.text == "set" && (k.is("password", "statement", "role") || isAutocommit(t)) {
			return anything
		}
	case SQLite:
		if k.text == "fail" && s.last[0].text == "or" { // it keeps the rows before the one that failed
			return stepwise
		}
	case SQLServer:
		if k.text == "." && s.tokens == 1 { // the name of a procedure
			return anything
		}
		if k.is("tran", "transaction", "distributed") && s.last[0].text == "begin" || strings.EqualFold(t.text, "implicit_transactions") {
			return mayBeginTx
		}
	}
	return 0
}

func isAutocommit(t token) bool {
	return strings.EqualFold(strings.Trim(t.text, "@`\"[]"), "autocommit")
}

func (s *statement) traits() traits {
	t := s.found
	writes := s.verb.has(changesRows) || s.verb.text == "replace"
	if writes || s.verb.has(changesSchema) {
		t |= changes
	}
	if !s.verb.has(beginsQuery) {
		t |= notQuery
	}
	if listed := writes || s.partial || s.verb.has(beginsQuery|plainIn[s.dialect]); !listed {
		return t | notPlain | s.unlisted()
	}
	switch {
	case s.dialect == SQLite && s.verb.text == "savepoint":
		t |= mayBeginTx
	case s.dialect == SQLServer && s.tokens == 1: // go-mssqldb takes any one name for a procedure
		t |= anything
	}
	return t
}

// unlisted returns the traits of a statement that is not plain by its verb.
func (s *statement) unlisted() (t traits) {
	begins, ends := s.verb.is("begin", "start"), s.verb.is("commit", "end", "rollback", "abort")
	switch s.dialect {
	case PostgreSQL, SQLite: // a procedure can end a transaction only outside one that was begun
		if s.verb.is("call", "do", "execute") {
			t = hasSteps
		}
	case MySQL: // most of the rest commit first
		if s.verb.is("call", "execute", "if", "case", "loop", "repeat", "while", "for", "declare") {
			return anything
		}
		begins, ends = begins || s.verb.is("xa", "lock", "flush"), true
	case SQLServer: // a batch that begins with a name calls that procedure
		if !s.verb.has(tsqlEffect|tsqlFlow) && s.verb.text != "set" {
			return anything
		}
		return 0
	}
	if begins {
		t |= mayBeginTx
	}
	if ends {
		t |= mayEndTx
	}
	return t
}

package dialect

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A syntax is a set of rules for quotes and comments.
type syntax uint16

const (
	escapeInSingle  syntax = 1 << iota // a backslash escapes within '...'
	escapeInDouble                     // and within "..."
	backticks                          // `name`
	brackets                           // [name]
	doubledBrackets                    // in which ]] stands for ]
	nestedComments                     // /* /* */ */
	returnEndsLine                     // a carriage return ends a -- comment
	postgresStrings                    // $tag$...$tag$ and E'...'
	mysqlComments                      // #, a blank after --, and /*! code */
	atNames                            // @name is a variable, whatever the name
	tclNames                           // $name(...) is a variable
)

// syntaxes holds the rules of each dialect: those that always hold, and those that
// depend on a setting of the session, which we cannot see.
var syntaxes = [dialects]struct{ always, sometimes syntax }{
	// standard_conforming_strings
	PostgreSQL: {postgresStrings | nestedComments | returnEndsLine, escapeInSingle},
	// NO_BACKSLASH_ESCAPES, ANSI_QUOTES, and MariaDB's mode MSSQL
	MySQL:  {mysqlComments | backticks | doubledBrackets | atNames, escapeInSingle | escapeInDouble | brackets},
	SQLite: {backticks | brackets | tclNames, 0},
	// Its manual does not say whether a carriage return alone is a new line. It runs
	// nothing of a batch that has a backtick, so what is meant for MySQL may as well be read so.
	SQLServer: {backticks | brackets | doubledBrackets | nestedComments | atNames, returnEndsLine},
}

// bearingOn returns s without the rules that can make no difference to text.
func (s syntax) bearingOn(text string) syntax {
	if !strings.Contains(text, `\`) {
		s &^= escapeInSingle | escapeInDouble
	}
	if !strings.Contains(text, "[") {
		s &^= brackets
	}
	if !strings.Contains(text, "\r") {
		s &^= returnEndsLine
	}
	return s
}

type kind uint8

const (
	end        kind = iota
	blank           // or a comment
	word            // a keyword or a bare name
	quoted          // a string or a quoted name
	value           // a number or a variable
	symbol          // one byte of punctuation
	unreadable      // what servers of one dialect may read in different ways
)

type token struct {
	kind kind
	text string
}

// A scanner splits a text as a server with the given syntax does. A quote or a
// comment that is never closed takes the rest, of which a server runs nothing.
type scanner struct {
	syntax
	rest     string
	escaping bool // the last token was E'...', which a string on the next line continues
}

func (s syntax) has(rule syntax) bool { return s&rule != 0 }

// next returns the next token that is not blank.
func (s *scanner) next() token {
	for s.rest != "" {
		k, n := s.measure()
		t := token{k, s.rest[:n]}
		if s.rest = s.rest[n:]; k != blank {
			s.escaping = s.escaping && k == quoted && t.text[n-1] == '\''
			return t
		}
	}
	return token{}
}

// measure returns the kind and the length of what comes next.
func (s *scanner) measure() (kind, int) {
	switch text, c := s.rest, s.rest[0]; {
	case c <= ' ':
		return blank, 1
	case c|0x20 == 'e' && s.has(postgresStrings) && strings.HasPrefix(text[1:], "'"):
		s.escaping = true
		return quoted, 1 + quoteLength(text[1:], '\'', true, true)
	case isLetter(c):
		return s.name(word, 0)
	case c == ',':
		if n := listLength(text); n > 0 {
			return blank, n
		}
	case isDigit(c):
		return number(text)
	case c == '\'':
		return quoted, quoteLength(text, c, true, s.escaping || s.has(escapeInSingle))
	case c == '"':
		return quoted, quoteLength(text, c, true, s.has(escapeInDouble))
	case c == '`' && s.has(backticks):
		return quoted, quoteLength(text, c, true, false)
	case c == '[' && s.has(brackets):
		return quoted, quoteLength(text, ']', s.has(doubledBrackets), false)
	case c == '$' && s.has(postgresStrings):
		return dollarQuote(text)
	case c == '@' && s.has(atNames):
		return s.name(value, 1)
	case s.has(tclNames) && strings.IndexByte("$@:#", c) >= 0:
		return s.tclName()
	case s.atLineComment():
		return blank, s.lineLength()
	case strings.HasPrefix(text, "/*"):
		return s.blockComment()
	}
	return symbol, 1
}

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 || c == '_' || c >= utf8.RuneSelf }
func isDigit(c byte) bool  { return c-'0' < 10 }

// name measures a name that goes on from byte n. Beyond ASCII, what is not a letter
// is part of a name to one server and a blank to another.
func (s *scanner) name(k kind, n int) (kind, int) {
	for n < len(s.rest) && (isLetter(s.rest[n]) || isDigit(s.rest[n]) || s.rest[n] == '$') {
		r, size := utf8.DecodeRuneInString(s.rest[n:])
		if n += size; size > 1 && !unicode.In(r, unicode.Letter, unicode.Mark) {
			return unreadable, n
		}
	}
	return k, n
}

// tclName measures a parameter of SQLite, which may have :: in it, and end with
// anything but blanks in parentheses.
func (s *scanner) tclName() (kind, int) {
	k, n := s.name(value, 1)
	if n == 1 && !strings.HasPrefix(s.rest[n:], "::") {
		return symbol, 1
	}
	for k == value && strings.HasPrefix(s.rest[n:], "::") {
		k, n = s.name(value, n+2)
	}
	if strings.HasPrefix(s.rest[n:], "(") {
		n += lengthThrough(s.rest[n:], strings.IndexAny(s.rest[n:], ") \t\n\v\f\r"), 1)
	}
	return k, n
}

// number refuses a number that runs into a word, as in 1DELETE or 1e1INTO: servers
// split those in different places.
func number(text string) (kind, int) {
	n := 0
	for n < len(text) && (isLetter(text[n]) || isDigit(text[n]) || text[n] == '.') {
		n++
	}
	rest := strings.TrimLeft(text[:n], "0123456789._")
	switch {
	case rest == "":
	case rest[0]|0x20 == 'x' && len(rest) == n-1:
		rest = strings.TrimLeft(rest[1:], "0123456789abcdefABCDEF")
	case rest[0]|0x20 == 'e' && !strings.HasPrefix(text[n:], "'"):
		rest = strings.TrimLeft(rest[1:], "0123456789")
	}
	if rest != "" {
		return unreadable, n
	}
	return value, n
}

// listLength measures a list of numbers, parameters and strings that every syntax reads
// alike, from the comma that begins text up to its last one. That says no more than the
// one comma does, and is most of a bulk INSERT.
func listLength(text string) (length int) {
	for n := 1; n < len(text); n++ {
		switch c := text[n]; {
		case c == ',':
			length = n
		case c == ' ', c == '?', c == ')', isDigit(c):
		case (c == '$' || c == '.' || c == '-') && n+1 < len(text) && isDigit(text[n+1]):
		case c == '\'':
			i := strings.IndexAny(text[n+1:], `'\`)
			if n += 1 + i; i < 0 || text[n] == '\\' {
				return length
			}
		case c == '(' && (text[n-1] == ',' || strings.HasSuffix(text[:n], ", ")): // and so not a call
		default:
			return length
		}
	}
	return length
}

// quoteLength measures the quote that opens with the first byte of text.
func quoteLength(text string, closer byte, doubles, escapes bool) int {
	for n := 1; n < len(text); n++ {
		switch c := text[n]; {
		case c == '\\' && escapes, c == closer && doubles && n+1 < len(text) && text[n+1] == closer:
			n++
		case c == closer:
			return n + 1
		}
	}
	return len(text)
}

func dollarQuote(text string) (kind, int) {
	n := 1
	for n < len(text) && (isLetter(text[n]) || n > 1 && isDigit(text[n])) {
		n++
	}
	if !strings.HasPrefix(text[n:], "$") {
		return symbol, 1
	}
	tag, body := text[:n+1], text[n+1:]
	return quoted, len(tag) + lengthThrough(body, strings.Index(body, tag), len(tag))
}

func (s *scanner) atLineComment() bool {
	after, dashes := strings.CutPrefix(s.rest, "--")
	if s.has(mysqlComments) {
		return s.rest[0] == '#' || dashes && (after == "" || after[0] <= ' ' || after[0] == 0x7f)
	}
	return dashes
}

func (s *scanner) lineLength() int {
	ends := "\n"
	if s.has(returnEndsLine) {
		ends = "\n\r"
	}
	return lengthThrough(s.rest, strings.IndexAny(s.rest, ends), 1)
}

func (s *scanner) blockComment() (kind, int) {
	n := 2
	for depth := 1; depth > 0 && n < len(s.rest); n++ {
		if strings.HasPrefix(s.rest[n:], "*/") {
			depth, n = depth-1, n+1
		} else if s.has(nestedComments) && strings.HasPrefix(s.rest[n:], "/*") {
			depth, n = depth+1, n+1
		}
	}
	if s.has(mysqlComments) && isCode(s.rest[2:n]) {
		return unreadable, n
	}
	return blank, n
}

// isCode reports whether MySQL, MariaDB or TiDB may run the body of a comment,
// which depends on their versions, or look for quotes in it, as in a hint.
func isCode(body string) bool {
	return strings.HasPrefix(body, "!") || strings.HasPrefix(body, "M!") || strings.HasPrefix(body, "T!") ||
		strings.HasPrefix(body, "+") && strings.ContainsAny(body, "'\"`")
}

// lengthThrough returns the length of text through the closer of the given size at
// index i, or all of it if there is none.
func lengthThrough(text string, i, size int) int {
	if i < 0 {
		return len(text)
	}
	return i + size
}

package mssql

import (
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// A server keeps a count of committed writes, and has a script for each text.
type server struct {
	dsn string

	mu       sync.Mutex
	scripts  map[string][]script
	requests []string
	logins   int
	writes   int
}

// A script is what the server does for one request.
type script []step

type step func(*session)

func newServer(t *testing.T) *server {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	s := &server{dsn: "sqlserver://sa:secret@" + l.Addr().String() + "?encrypt=disable", scripts: map[string][]script{
		"BEGIN": {{begin}}, "COMMIT": {{commit}}, "ROLLBACK": {{rollback}},
		"select 1;":          {{rows(1)}}, // the driver's ping
		"SELECT @@TRANCOUNT": {{func(s *session) { rows(s.depth)(s) }}},
	}}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go (&session{server: s}).serve(conn)
		}
	}()
	return s
}

// on has the server follow each script in turn for text, and then keep to the last.
func (s *server) on(text string, scripts ...script) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scripts[text] = scripts
}

// A tally is what a server has seen and done.
type tally struct {
	requests       []string
	logins, writes int
}

func (s *server) tally() tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	return tally{slices.Clone(s.requests), s.logins, s.writes}
}

func (t tally) sent(text string) (n int) {
	for _, r := range t.requests {
		if r == text {
			n++
		}
	}
	return n
}

type session struct {
	*server
	depth   int // of transactions
	pending int // writes
	reply   []byte
	status  uint16 // of the last DONE
	hungUp  bool
}

func (s *session) serve(conn net.Conn) {
	defer conn.Close()
	for {
		kind, body, err := readMessage(conn)
		if err != nil {
			return
		}
		reply := noEncryption
		if kind != packetPrelogin {
			reply = s.answer(kind, body)
		}
		if s.hungUp || writeReply(conn, reply) != nil {
			return
		}
	}
}

func (s *session) answer(kind byte, body []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reply, s.status = nil, 0
	switch kind {
	case packetLogin:
		s.logins++
		s.send(loginAck())
	case packetAttention:
		s.status = doneAttention
	case packetBatch, packetRPC, packetTransaction:
		for _, step := range s.next(requestText(kind, body)) {
			step(s)
		}
	}
	return append(s.reply, done(s.status, 0)...)
}

func (s *session) next(text string) script {
	s.requests = append(s.requests, text)
	scripts := s.scripts[text]
	switch {
	case len(scripts) > 1:
		s.scripts[text] = scripts[1:]
	case len(scripts) == 0 && strings.HasPrefix(text, "SELECT "):
		return script{fail(207, 16)} // no such column
	case len(scripts) == 0:
		return script{fail(102, 15)} // bad syntax
	}
	return scripts[0]
}

func (s *session) send(tokens ...[]byte) { s.reply = append(s.reply, slices.Concat(tokens...)...) }

func begin(s *session) {
	s.depth = 1
	s.send(transactionChange(began))
}

func commit(s *session) {
	s.writes += s.pending
	s.depth, s.pending = 0, 0
	s.send(transactionChange(committed))
}

func rollback(s *session) {
	s.depth, s.pending = 0, 0
	s.send(transactionChange(rolledBack))
}

// write changes a row, and outside a transaction commits that.
func write(s *session) {
	if s.depth > 0 {
		s.pending++
	} else {
		s.writes++
	}
	s.send(done(doneMore|doneCount, 1))
}

func rows(values ...int) step {
	return func(s *session) { s.send(resultSet(values...), done(doneMore|doneCount, len(values))) }
}

func tokens(b ...[]byte) step { return func(s *session) { s.send(b...) } }

func fail(number uint32, severity byte) step {
	return func(s *session) {
		s.send(message(number, severity, "refused"))
		s.status = doneError
	}
}

// deadlock undoes the open transaction, and nothing that was committed before.
func deadlock(s *session) {
	if s.depth > 0 {
		rollback(s)
	}
	fail(1205, 13)(s)
}

// lockTimeout cancels one statement, and undoes nothing.
var lockTimeout = fail(1222, 16)

// hangUp closes the connection in place of the reply.
func hangUp(s *session) { s.hungUp = true }

package known

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"strconv"
	"strings"
)

// The types behind errors.New and fmt.Errorf. They hold their text ready, and
// the text is all that tells one from another.
var (
	plainError    = reflect.TypeOf(errors.New(""))
	wrappedError  = reflect.TypeOf(fmt.Errorf("%w", errors.ErrUnsupported))
	wrappedErrors = reflect.TypeOf(fmt.Errorf("%w: %w", errors.ErrUnsupported, errors.ErrUnsupported))
)

// TextOnly reports whether err comes from errors.New or fmt.Errorf.
func TextOnly(err error) bool {
	t := reflect.TypeOf(err)
	return t == plainError || t == wrappedError || t == wrappedErrors
}

var txEnded = Fact{Class: Permanent, Sign: Ended, Interrupted: true, rank: vague}

// byText recognises an error that has no type of its own. Anyone may word a
// message as a driver does, so one around another error gives way to that error.
func byText(err error, leaf, ofDatabase bool) Fact {
	text := err.Error()
	if !leaf {
		return byPrefix(text).atBest(incidental)
	}
	f := bySentinel(err)
	if f.Class == Unknown && ofDatabase {
		f = byDriverWords(text)
	}
	if f.Class == Unknown {
		f = byMessage(text)
	}
	return f.atBest(byName)
}

func bySentinel(err error) Fact {
	switch err {
	case io.EOF, io.ErrUnexpectedEOF:
		return broken
	case driver.ErrBadConn, sql.ErrConnDone:
		return badConn
	case sql.ErrTxDone:
		return txEnded
	case sql.ErrNoRows, errors.ErrUnsupported, fs.ErrNotExist, fs.ErrExist, fs.ErrClosed, fs.ErrPermission, fs.ErrInvalid:
		return rejected
	}
	return Fact{}
}

// byDriverWords recognises the sentinels of pgx, MySQL and GORM whose words any
// program might use. They count only in an error that is known to be a database's.
func byDriverWords(text string) Fact {
	switch text {
	case "conn closed", "invalid connection":
		return badConn
	case "tx is closed":
		return txEnded
	case "server refused TLS connection": // sslmode=prefer goes on without
		return unreachable
	case "read only connection", "server is in standby mode": // not the host that target_session_attrs asks for, yet
		return unavailable.atBest(vague)
	case "too many rows in result set":
		return permanent
	case "conn busy", "violates foreign key constraint", "violates check constraint":
		return sqlRejected
	case "closed pool", "primary key required", "model value required", "unsupported relations", "empty slice found":
		return rejected
	}
	return Fact{}
}

// byMessage recognises the sentinels that cannot be imported, and that name their
// library or have words that are its own.
func byMessage(text string) Fact {
	switch text {
	case "http: server closed idle connection":
		return broken
	case "http: server gave HTTP response to HTTPS client", "pq: SSL is not enabled on the server":
		return unreachable
	case "commit unexpectedly resulted in rollback", "pq: could not complete operation in a failed transaction",
		"duplicated key not allowed": // GORM
		return sqlRejected
	case "TLS requested but server does not support TLS", "this authentication plugin is not supported", // MySQL
		"WHERE conditions required", "invalid value, should be pointer to struct or slice", // GORM
		"redis: client is closed", "mongo: no documents in result", "kafka: tried to use a client that was closed":
		return rejected
	// GORM's sql.ErrNoRows is the one exception to that rule. It is an everyday answer,
	// and to retry it would cost each miss the whole schedule.
	case "record not found":
		return rejected
	case "redis: connection pool timeout", "redis: connection pool exhausted",
		"the maximum amount of records are buffered, cannot buffer more": // franz-go
		return throttled
	case "kafka: client has run out of available brokers to talk to":
		return transient.atBest(vague)
	}
	return byPrefix(text)
}

func byPrefix(text string) Fact {
	starts := func(prefix string) bool { return strings.HasPrefix(text, prefix) }
	switch {
	case starts("sql: "):
		return sqlMisuse(text[len("sql: "):])
	case starts("nats: "):
		return natsMessage(text[len("nats: "):])
	case starts("unsupported isolation: "), starts("pq: isolation level not supported"), starts("mysql: unsupported isolation level"),
		starts(`missing "=" after `), starts("pq: wrong value for "), // a DSN of lib/pq
		starts("redis: can't marshal "),
		starts("packet for query is too large"), starts("this user requires ") && strings.Contains(text, " authentication"), // MySQL
		starts("net/http: invalid "), starts("net/http: nil Context"), starts("unsupported protocol scheme "),
		starts("http: no Host in request URL"), starts("http: nil Request."), starts("http: ContentLength="):
		return rejected
	case starts("stopped after 10 redirects"):
		return permanent
	case starts("http2: server sent GOAWAY"), starts("http2: client connection lost"),
		starts("http2: Transport received Server's graceful shutdown GOAWAY"), starts("http2: Transport: cannot retry err"),
		starts("Connection closed by foreign host "): // minio-go
		return broken
	case starts("clickhouse: acquire conn timeout"):
		return throttled
	case starts(grpcGaveUp):
		count, _, _ := strings.Cut(text[len(grpcGaveUp):], " ")
		attempts, _ := strconv.Atoi(count)
		return Fact{Attempts: attempts}
	}
	return Fact{}
}

const grpcGaveUp = "max retries exhausted: failed after "

// sqlMisuse recognises what follows "sql: " in the messages of database/sql.
// Programs begin their own that way too.
func sqlMisuse(message string) Fact {
	if strings.HasPrefix(message, "Scan error ") || strings.Contains(message, " destination arguments in Scan") {
		return permanent // the statement has run
	}
	for _, prefix := range [...]string{
		"Scan called ", "converting argument ", "expected ", "driver does not support ", "unknown driver ", "RawBytes ",
		"database is closed", "statement is closed", "Rows are closed", "no Rows available", "Tx.Stmt: ",
	} {
		if strings.HasPrefix(message, prefix) {
			return rejected
		}
	}
	return Fact{}
}

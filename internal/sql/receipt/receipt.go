package receipt

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/retry/retry/internal/known"
)

// An ID names the receipt of one attempt at a transaction. Its first 12 hexadecimal
// digits are the row's expiry in Unix milliseconds, so that one who finds no row can
// tell whether it may have been swept. The other 20 are random.
type ID string

var idFormat = regexp.MustCompile(`^[0-9a-f]{32}$`)

// NewID returns the ID of a receipt that is kept from now on.
func (t *Table) NewID() ID {
	var id [16]byte
	_, _ = rand.Read(id[6:]) // it never fails
	for i, expires := 5, time.Now().Add(t.retention).UnixMilli(); i >= 0; i, expires = i-1, expires>>8 {
		id[i] = byte(expires)
	}
	return ID(hex.EncodeToString(id[:]))
}

// ParseID checks an ID that a user has kept.
func ParseID(id string) (ID, error) {
	if !idFormat.MatchString(id) {
		return "", fmt.Errorf("%.64q is not the ID of a receipt", id)
	}
	return ID(id), nil
}

func (id ID) expires() int64 {
	ms, _ := strconv.ParseInt(string(id[:12]), 16, 64) // both makers of an ID see to it
	return ms
}

// Write inserts a receipt, as the last statement of the transaction on s. Only once
// that has been answered may COMMIT be sent. result may be nil.
func (t *Table) Write(ctx context.Context, s Session, id ID, result []byte) (err error) {
	if result == nil {
		_, err = s.Exec(ctx, t.write, string(id), id.expires())
	} else {
		_, err = s.Exec(ctx, t.writeResult, string(id), id.expires(), result)
	}
	return t.failed("writing to", err)
}

// ErrExpired is retrysql.ErrReceiptExpired.
var ErrExpired = errors.New("the receipt is past its retention, so its absence proves nothing")

// Settle reports whether the transaction that wrote a receipt was committed.
//
// A SELECT would miss a COMMIT that is under way. So it inserts the same ID, which
// waits for that transaction to end, and reads whose row stands. Its own row says
// "not committed", since its own reply can be lost too. It may be called any number
// of times, and no answer is given until its transaction has been committed.
func (t *Table) Settle(ctx context.Context, s Session, id ID) (committed bool, err error) {
	var rows [][]string
	err = t.alone(ctx, s, func() (err error) {
		if _, err = insert(ctx, s, t.void, string(id), id.expires()); err == nil {
			rows, err = s.Query(ctx, t.ask, string(id))
		}
		return err
	})
	switch {
	case err != nil:
		return false, t.failed("writing to", err)
	case len(rows) == 1 && rows[0][0] == "1":
		return true, nil
	case len(rows) == 1 && rows[0][1] == "0":
		return false, nil
	case len(rows) == 1, id.expires() < time.Now().UnixMilli():
		return false, permanent(fmt.Errorf("retrysql: %w", ErrExpired))
	}
	return false, permanent(t.failed("reading", errors.New("it is not one of format "+format)))
}

// An UnsettledError is retrysql.UnsettledError.
type UnsettledError struct {
	// Receipt is the ID to ask about.
	Receipt string
	// Err is how the COMMIT failed, and Cause why the database could not be asked.
	Err, Cause error
}

func (e *UnsettledError) Error() string {
	return fmt.Sprintf("retrysql: COMMIT failed (%s), and its receipt %s could not be settled: %s", known.Text(e.Err), e.Receipt, known.Text(e.Cause))
}

// Unwrap returns the error of the COMMIT. That of settling says nothing of the transaction.
func (e *UnsettledError) Unwrap() error { return e.Err }

func permanent(err error) error { return &known.Marker{Err: err, Class: known.Permanent} }

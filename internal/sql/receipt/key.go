package receipt

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"

	"github.com/retry/retry/internal/known"
)

// The limits, in bytes.
const (
	MaxKey    = 255
	MaxResult = 1 << 20
)

// These are the sentinels of package retrysql.
var (
	ErrKeyReused   = errors.New("retrysql: the key was used for a request with another fingerprint")
	ErrAlreadyDone = errors.New("retrysql: a transaction with this key has been committed already")
)

// A Key is a caller's name for a transaction, as it is stored: digests have one
// size, and no collation can take two of them for the same.
type Key struct {
	id, fingerprint string
	err             error
}

type keyInContext struct{}

// WithKey returns a context whose transaction has a key.
func WithKey(ctx context.Context, scope, id string, fingerprint []byte) context.Context {
	k := new(Key)
	switch {
	case id == "":
		k.err = errors.New("retrysql: Key.ID is empty")
	case len(id) > MaxKey:
		k.err = fmt.Errorf("retrysql: Key.ID has %d bytes, and the limit is %d", len(id), MaxKey)
	case len(scope) > MaxKey:
		k.err = fmt.Errorf("retrysql: Key.Scope has %d bytes, and the limit is %d", len(scope), MaxKey)
	default:
		k.id, k.fingerprint = digest([]byte(strconv.Itoa(len(scope))+":"+scope+id)), digest(fingerprint)
	}
	return context.WithValue(ctx, keyInContext{}, k)
}

func digest(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}

// KeyOf returns the key in ctx, or nil.
func KeyOf(ctx context.Context) *Key {
	k, _ := ctx.Value(keyInContext{}).(*Key)
	return k
}

// WithoutKey returns ctx for what runs within the transaction that has its key.
func WithoutKey(ctx context.Context) context.Context {
	if KeyOf(ctx) == nil {
		return ctx
	}
	return context.WithValue(ctx, keyInContext{}, nil)
}

// Err says what is wrong with k, if anything.
func (k *Key) Err() error { return k.err }

// Claim inserts k, as the first statement of the transaction on s whose receipt will
// be id. It waits for any other transaction that has done so, and reports false if
// one has been committed.
func (t *Table) Claim(ctx context.Context, s Session, k *Key, id ID) (claimed bool, err error) {
	// Sweeping goes by expiry, so the key never outlasts the receipt with its result.
	claimed, err = insert(ctx, s, t.claim, k.id, id.expires()-1, k.fingerprint, string(id))
	return claimed, t.failed("writing to", err)
}

// Result returns what the transaction that has k stored, on a session that is in none.
func (t *Table) Result(ctx context.Context, s Session, k *Key) ([]byte, error) {
	var rows [][]string
	err := t.alone(ctx, s, func() (err error) {
		rows, err = s.Query(ctx, t.find, k.id)
		return err
	})
	switch {
	case err != nil:
		return nil, t.failed("reading", err)
	case len(rows) == 0:
		return nil, &known.Marker{Err: t.failed("reading", errors.New("the key is gone")), Class: known.Conflict} // swept just now
	case rows[0][0] != k.fingerprint:
		return nil, permanent(ErrKeyReused)
	case rows[0][1] != "1":
		return nil, fmt.Errorf("retrysql: the first transaction with this key was committed in part, by a statement of its own: %w", known.ErrOutcomeUnknown)
	}
	return []byte(rows[0][2]), nil
}

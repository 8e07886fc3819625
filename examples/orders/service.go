package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysql"
)

const (
	bakerysToken, cafesToken = "token-of-the-bakery", "token-of-the-cafe"
	maxKey, maxBody          = 255, 64 << 10
)

// customers stands in for real authentication.
var customers = map[string]string{bakerysToken: "bakery", cafesToken: "cafe"}

type order struct {
	Number int64  `json:"number"`
	Item   string `json:"item"`
}

type service struct {
	db     *sql.DB
	policy *retry.Policy
}

func newService(ctx context.Context, driver, dsn string) (*service, error) {
	policy, err := retrysql.NewPolicy(retry.WithName("orders"))
	if err != nil {
		return nil, err
	}
	db, err := retrysql.Open(driver, dsn, policy, retrysql.WithReceipts("receipts"))
	if err != nil {
		return nil, err
	}
	if err := retrysql.CreateReceipts(ctx, db, "receipts"); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	number := map[string]string{"sqlite": "integer", "pgx": "bigserial"}[driver]
	_, err = db.ExecContext(retrysql.Idempotent(ctx), "CREATE TABLE IF NOT EXISTS orders (number "+number+" PRIMARY KEY, customer text, item text)")
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &service{db, policy}, nil
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	customer, known := customers[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	id := strings.Trim(r.Header.Get("Idempotency-Key"), `"`)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	var wanted order
	switch {
	case r.Method != http.MethodPost || r.URL.Path != "/orders":
		http.NotFound(w, r)
		return
	case !known:
		http.Error(w, "unknown token", http.StatusUnauthorized)
		return
	case id == "" || len(id) > maxKey:
		http.Error(w, "Idempotency-Key must have 1 to 255 bytes", http.StatusBadRequest)
		return
	case err != nil || json.Unmarshal(body, &wanted) != nil || wanted.Item == "":
		http.Error(w, `the body must be like {"item": "tea"}`, http.StatusBadRequest)
		return
	}

	ctx := retrysql.Once(r.Context(), retrysql.Key{Scope: customer, ID: id, Fingerprint: body})
	placed, err := retrysql.InTxValue(ctx, s.db, nil, func(ctx context.Context, tx *sql.Tx) (o order, err error) {
		const insert = "INSERT INTO orders (customer, item) VALUES ($1, $2) RETURNING number, item"
		err = tx.QueryRowContext(ctx, insert, customer, wanted.Item).Scan(&o.Number, &o.Item)
		return o, err
	}, s.policy)
	switch {
	case err == nil: // the first time, or a repeat
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		_ = json.NewEncoder(w).Encode(placed) // a client that misses it asks again
	case errors.Is(err, retrysql.ErrKeyReused):
		http.Error(w, "this key was used for another order", http.StatusUnprocessableEntity)
	default: // whatever has happened, the same key is safe to send again
		log.Print(err)
		http.Error(w, "try again", http.StatusServiceUnavailable)
	}
}

// Worker consumes a queue on embedded SQLite. A message that fails is delivered
// again later or moved to a dead-letter table, as Policy.Redeliver decides. Its ID
// is the key of its transaction, so one that comes twice has its effect once.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strconv"
	"time"

	_ "modernc.org/sqlite"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysql"
)

const schema = `
CREATE TABLE queue (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT, deliveries INTEGER DEFAULT 0, due INTEGER DEFAULT 0);
CREATE TABLE dead_letters (id INTEGER PRIMARY KEY, body TEXT, reason TEXT);
CREATE TABLE invoices (body TEXT);
INSERT INTO queue (body) VALUES ('fine'), ('flaky'), ('malformed'), ('hopeless'), ('unacknowledged');`

var policy = retry.MustNew(retry.WithName("billing"), retry.WithMaxAttempts(4))

type message struct {
	id, delivery int
	body         string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	db, err := retrysql.Open("sqlite", ":memory:", nil, retrysql.WithReceipts("receipts"))
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return err
	}
	if err := retrysql.CreateReceipts(ctx, db, "receipts"); err != nil {
		return err
	}

	for {
		m, err := receive(ctx, db)
		if errors.Is(err, sql.ErrNoRows) {
			return report(ctx, db, out)
		}
		if err != nil {
			return err
		}
		failure := handle(ctx, db, m)
		fmt.Fprintf(out, "%s, delivery %d: error: %v\n", m.body, m.delivery, failure)
		if m.body == "unacknowledged" && m.delivery == 1 {
			continue // as if the worker had crashed just here
		}
		// The outcome is recorded even at shutdown.
		if err := settle(context.WithoutCancel(ctx), db, m, failure); err != nil {
			return err
		}
	}
}

func handle(ctx context.Context, db *sql.DB, m message) error {
	switch {
	case m.body == "malformed":
		return retry.Permanent(errors.New("no customer"))
	case m.body == "hopeless", m.body == "flaky" && m.delivery < 3:
		return errors.New("price list unavailable")
	}
	ctx = retrysql.Once(ctx, retrysql.Key{Scope: "billing", ID: strconv.Itoa(m.id), Fingerprint: []byte(m.body)})
	return retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO invoices VALUES (?)`, m.body)
		return err
	}, nil)
}

// receive waits for the next message. It counts the delivery first, so that a
// crash counts too.
func receive(ctx context.Context, db *sql.DB) (message, error) {
	var m message
	var due int64
	err := db.QueryRowContext(ctx, `SELECT id, body, due FROM queue ORDER BY due, id LIMIT 1`).Scan(&m.id, &m.body, &due)
	if err != nil {
		return m, err
	}
	select {
	case <-time.After(time.Until(time.UnixMilli(due))):
	case <-ctx.Done():
	}
	err = db.QueryRowContext(ctx, `UPDATE queue SET deliveries = deliveries + 1 WHERE id = ? RETURNING deliveries`, m.id).Scan(&m.delivery)
	return m, err
}

func settle(ctx context.Context, db *sql.DB, m message, failure error) error {
	after, deadLetter := policy.Redeliver(m.delivery, failure)
	return retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error {
		if failure != nil && deadLetter == nil {
			_, err := tx.ExecContext(ctx, `UPDATE queue SET due = ? WHERE id = ?`, time.Now().Add(after).UnixMilli(), m.id)
			return err
		}
		if deadLetter != nil {
			if _, err := tx.ExecContext(ctx, `INSERT INTO dead_letters VALUES (?, ?, ?)`, m.id, m.body, deadLetter.Error()); err != nil {
				return err
			}
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM queue WHERE id = ?`, m.id)
		return err
	}, nil)
}

func report(ctx context.Context, db *sql.DB, out io.Writer) error {
	var invoices string
	if err := db.QueryRowContext(ctx, `SELECT group_concat(body, ', ' ORDER BY body) FROM invoices`).Scan(&invoices); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nInvoices:", invoices)

	rows, err := db.QueryContext(ctx, `SELECT body, reason FROM dead_letters ORDER BY id`)
	if err != nil {
		return err
	}
	defer rows.Close()
	fmt.Fprintln(out, "Dead letters:")
	for rows.Next() {
		var body, reason string
		if err := rows.Scan(&body, &reason); err != nil {
			return err
		}
		fmt.Fprintf(out, "  %s: %s\n", body, reason)
	}
	return rows.Err()
}

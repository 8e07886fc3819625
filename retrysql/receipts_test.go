package retrysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/retrysql"
)

// The integration module has the tests of receipts that need a database.

func TestNameOfTheTable(t *testing.T) {
	connected(t, "must be an identifier", setup{}, func(t *testing.T, db *sql.DB, s *server) {
		for _, name := range []string{"", "a b", "a;DROP TABLE t", `"a"`, "a.b.c", ".a", "1a", "a\n", "é", strings.Repeat("a", 64)} {
			_, open := retrysql.Open("absent", "", nil, retrysql.WithReceipts(name))
			_, ddl := retrysql.ReceiptsDDL("mysql", name)
			_, settle := retrysql.SettleReceipt(t.Context(), db, name, strings.Repeat("0", 32))
			create := retrysql.CreateReceipts(t.Context(), db, name)
			for caller, err := range map[string]error{"WithReceipts": open, "ReceiptsDDL": ddl, "SettleReceipt": settle, "CreateReceipts": create} {
				require.ErrorContains(t, err, "retrysql: "+caller+": the table of receipts needs a name")
				require.ErrorContains(t, err, fmt.Sprintf("%q", name))
			}
		}
		assert.Empty(t, s.String())
	})
}

func TestBadArgumentsAboutReceipts(t *testing.T) {
	connected(t, "are named", setup{opts: []retrysql.Option{retrysql.WithReceipts("r")}}, func(t *testing.T, db *sql.DB, s *server) {
		_, err := retrysql.ReceiptsDDL("oracle", "r")
		require.ErrorContains(t, err, `the database is "oracle"`)
		_, err = retrysql.SettleReceipt(t.Context(), db, "r", "17")
		require.ErrorContains(t, err, `"17" is not the ID of a receipt`)
		require.EqualError(t, retrysql.CreateReceipts(t.Context(), nil, "r"), "retrysql: db is nil")

		const unsupported = "receipts need PostgreSQL, MySQL or SQLite"
		require.ErrorContains(t, retrysql.CreateReceipts(t.Context(), db, "r"), unsupported)
		require.ErrorContains(t, retrysql.InTx(t.Context(), db, nil, write, nil), unsupported)
		assert.Zero(t, s.count("begin"))
	})
}

// This is a stored format. A table that was made by it must keep working.
func ExampleReceiptsDDL() {
	ddl, err := retrysql.ReceiptsDDL("postgres", "app.receipts")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ddl)
	// Output:
	// CREATE TABLE IF NOT EXISTS "app"."receipts" (
	// 	id text COLLATE "C" NOT NULL PRIMARY KEY,
	// 	format smallint NOT NULL CHECK (format = 1),
	// 	expires bigint NOT NULL,
	// 	committed smallint NOT NULL,
	// 	fingerprint text COLLATE "C",
	// 	receipt text COLLATE "C",
	// 	result bytea,
	// 	UNIQUE (expires, id)
	// )
}

// This example needs a server, so it is compiled and not run.
func ExampleSettleReceipt() {
	ctx := context.Background()
	db, err := retrysql.Open("pgx", os.Getenv("DATABASE_URL"), nil, retrysql.WithReceipts("receipts"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	err = retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance + 10 WHERE id = 1")
		return err
	}, retrysql.PolicyOf(db))

	var unsettled *retrysql.UnsettledError
	if errors.As(err, &unsettled) {
		// Later, and in any process:
		committed, err := retrysql.SettleReceipt(ctx, db, "receipts", unsettled.Receipt)
		fmt.Println(committed, err)
	}
}

package main

import (
	"context"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/retry/retry/retrypgx"
	"github.com/retry/retry/retrysql"
)

// This example needs a server, so it is compiled and not run.
func Example_pgxPool() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()
	policy, err := retrysql.NewPolicy()
	if err != nil {
		panic(err)
	}

	db := retrypgx.New(pool, policy)
	opts := pgx.TxOptions{IsoLevel: pgx.Serializable}
	err = retrysql.InNativeTx(ctx, db, opts, func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "UPDATE accounts SET balance = balance + 10 WHERE id = 1")
		return err
	}, policy)
	fmt.Println(err)
}

package retrysql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysql"
)

func ExampleInTx() {
	ctx := context.Background()
	db, _ := open(faults{"commit": {errConflict}}) // a database that rejects the first COMMIT
	defer db.Close()

	policy, err := retrysql.NewPolicy(retry.WithName("ledger")) // one for each database
	if err != nil {
		panic(err)
	}

	opts := &sql.TxOptions{Isolation: sql.LevelSerializable}
	err = retrysql.InTx(ctx, db, opts, func(ctx context.Context, tx *sql.Tx) error {
		fmt.Println("moving 10")
		if _, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance - 10 WHERE id = 1"); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance + 10 WHERE id = 2")
		return err
	}, policy)
	fmt.Println(err)
	// Output:
	// moving 10
	// moving 10
	// <nil>
}

func ExampleInTx_outcomeUnknown() {
	ctx := context.Background()
	db, _ := open(faults{"commit": {driver.ErrBadConn}}) // a database that never answers the COMMIT
	defer db.Close()

	err := retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO payments (id, amount) VALUES ('p-17', 10)")
		return err
	}, nil)
	switch {
	case err == nil:
		fmt.Println("paid")
	case retry.HadNoEffect(err):
		fmt.Println("not paid:", err)
	default:
		fmt.Println("perhaps paid: look for p-17")
	}
	// Output: perhaps paid: look for p-17
}

func ExampleInTxValue() {
	db, _ := open(nil)
	defer db.Close()

	expired, err := retrysql.InTxValue(context.Background(), db, nil, func(ctx context.Context, tx *sql.Tx) (int64, error) {
		res, err := tx.ExecContext(ctx, "DELETE FROM holds WHERE expires < now()")
		if err != nil {
			return 0, err
		}
		return res.RowsAffected()
	}, nil)
	fmt.Println(expired, err)
	// Output: 1 <nil>
}

func ExampleNewPolicy() {
	db, _ := open(faults{"exec": {errDuplicate}}) // a database in which a rival took the number first
	defer db.Close()

	policy, err := retrysql.NewPolicy(retry.WithClassifier(func(err error) (retry.Class, time.Duration) {
		var e interface{ SQLState() string }
		if errors.As(err, &e) && e.SQLState() == "23505" { // a duplicate key
			return retry.ClassConflict, 0
		}
		return retry.ClassUnknown, 0
	}))
	if err != nil {
		panic(err)
	}

	fmt.Println(retrysql.InTx(context.Background(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO invoices (number) SELECT max(number) + 1 FROM invoices")
		return err
	}, policy))
	// Output: <nil>
}

func ExampleNewConnector() {
	// A database that is demoted under the first write, and then takes a moment to come back.
	connector := &server{fake: fake{faults: faults{"exec": {errReadOnly}, "connect": {nil, errRefused}}}}

	db := sql.OpenDB(retrysql.NewConnector(connector, nil, retrysql.WithSafeStatements(retrysql.Selects)))
	defer db.Close()

	_, err := db.Exec("UPDATE accounts SET balance = balance + 10 WHERE id = 1")
	fmt.Println(err)
	fmt.Println(connector.only("connect exec close"))
	// Output:
	// <nil>
	// connect exec close connect connect exec
}

func ExampleIdempotent() {
	ctx := context.Background()
	connector := &server{fake: fake{faults: faults{"exec": {driver.ErrBadConn}}}} // a database whose first reply is lost
	db := sql.OpenDB(retrysql.NewConnector(connector, nil))
	defer db.Close()

	_, err := db.ExecContext(retrysql.Idempotent(ctx), "INSERT INTO payments VALUES ('p-17', 10) ON CONFLICT DO NOTHING")
	fmt.Println(err)
	// Output: <nil>
}

// Package retrysql runs a SQL transaction again, from the start, when that is
// both useful and safe.
//
//	policy, err := retrysql.NewPolicy(retry.WithName("ledger")) // one for each database
//
//	err = retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error {
//		_, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance + 10 WHERE id = 1")
//		return err
//	}, policy)
//
// It imports no driver. It knows the errors of pgx, lib/pq, go-sql-driver/mysql,
// modernc.org/sqlite and mattn/go-sqlite3, and so of PostgreSQL, CockroachDB,
// Aurora DSQL, MySQL, MariaDB and SQLite. [InTx] serves database/sql, and
// [InNativeTx] a pgx pool.
//
// # What is run again
//
// A transaction is rerun after a conflict such as a deadlock or a serialization
// failure, a failure to connect, a connection lost before COMMIT, or an error
// that the function marked with [retry.Transient] or its kin. Any other error is
// permanent, unless a classifier of the policy says otherwise. That includes
// errors that [retry.Do] would retry, such as that of an HTTP call.
//
// # A COMMIT without an answer
//
// If the connection fails during COMMIT, the transaction may or may not have been
// applied, and nothing in the error tells which. It is never rerun: the call ends
// in [retry.ErrOutcomeUnknown], as does every [retry.Do] around it. Any other
// error means that the transaction was not applied.
package retrysql

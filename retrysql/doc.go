// Package retrysql makes SQL statements and transactions wait out a restart, a
// failover or a lost race, and never repeats a write that may have happened.
//
// Open the database this way, and use it as before, with sqlx, GORM or sqlc too:
//
//	db, err := retrysql.Open("pgx", dsn, nil, retrysql.WithSafeStatements(retrysql.Selects))
//
// Use [InTx] for transactions, which only their author can run again:
//
//	err = retrysql.InTx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error {
//		_, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance + 10 WHERE id = 1")
//		return err
//	}, policy)
//
// [InSQLXTx], [InGORMTx] and [InNativeTx] are the same for sqlx, GORM and pgx,
// whose pools package retrypgx serves. None of them is imported here, nor is any
// driver. [NewConnector] has the rules for statements.
//
// # What is run again
//
// A transaction is rerun after a conflict such as a deadlock or a serialization
// failure, a failure to connect, a connection lost before COMMIT, a demoted
// primary, or an error that the function marked with [retry.Transient] or its kin.
// Any other error is permanent, unless a classifier of the policy says otherwise.
// That includes errors that [retry.Do] would retry, such as that of an HTTP call.
// Nothing is rerun if the server shows that its rollback left some of it standing.
//
// # A demoted primary
//
// After a read-only error the server is asked whose doing that is. If it is the
// session's or the transaction's, the error is permanent. If it is the server's, the
// pool's connections are dropped, and the call waits for a database that has been
// seen to accept a write to do so again. Any other gets one more try.
//
// # A write without an answer
//
// If the connection fails during a COMMIT or a statement outside a transaction,
// nothing in the error tells whether that was applied. Unless it is declared safe,
// it is not repeated: the call ends in [retry.ErrOutcomeUnknown], as does every
// [retry.Do] around it. [WithReceipts] settles a COMMIT, and [Once] makes a
// transaction happen once across calls and processes.
package retrysql

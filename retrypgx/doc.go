// Package retrypgx makes the statements of a native pgx pool wait out a restart or
// a failover, by the rules of [retrysql.NewConnector]. A [DB] is the DBTX that sqlc
// generates code for:
//
//	queries := store.New(retrypgx.New(pool, policy, retrysql.WithSafeStatements(retrysql.Selects)))
//
// For transactions, give the DB and the same policy to [retrysql.InNativeTx].
package retrypgx

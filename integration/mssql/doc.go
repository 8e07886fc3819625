// Package mssql tests retrysql over the real go-mssqldb. The server is a small one
// that speaks enough of TDS, and answers each text as the test tells it to. So these
// tests show how the driver behaves, and take SQL Server's behaviour from its manual.
package mssql

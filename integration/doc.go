// Package integration tests the library against real drivers, clients and
// servers, and benchmarks it on PostgreSQL. It has no code to import.
//
// The tests start their own PostgreSQL, PgBouncer, MariaDB, MySQL, Redis and nginx in
// temporary folders on loopback, and skip where one is not installed. With
// RETRY_REQUIRE_SERVERS=1 in the environment they fail instead.
package integration

//go:build unix

// Skipped says which real servers the tests had to do without, which go test does not.
package main

import (
	"fmt"

	"github.com/retry/retry/integration/internal/server"
)

func main() {
	if err := server.Missing(); err != nil {
		fmt.Printf("\nThe tests that need these servers were SKIPPED:\n%v\n", err)
		return
	}
	fmt.Println("\nNo test was skipped for want of a server: PostgreSQL, PgBouncer, MariaDB, MySQL, Redis and nginx are installed.")
}

//go:build unix

package server

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// ErrNotInstalled means that a server's program was not found.
var ErrNotInstalled = errors.New("not installed")

// Require ends a test whose server did not start. If that is not installed the test
// is skipped, unless RETRY_REQUIRE_SERVERS is 1.
func Require(t testing.TB, err error) {
	t.Helper()
	switch {
	case errors.Is(err, ErrNotInstalled) && os.Getenv("RETRY_REQUIRE_SERVERS") != "1":
		t.Skip(err)
	case err != nil:
		t.Fatal(err)
	}
}

// Missing says which servers are not installed and how to get each, or returns nil.
func Missing() error {
	var errs []error
	for _, find := range []func() (string, error){findPostgres, findPgBouncer, findMariaDB, findMySQL, findRedis, findNginx} {
		_, err := find()
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func findPostgres() (string, error) {
	return find("postgres", "postgresql", "/usr/lib/postgresql/*/bin")
}
func findPgBouncer() (string, error) { return find("pgbouncer", "pgbouncer", "/usr/sbin") }
func findMariaDB() (string, error)   { return find("mariadbd", "mariadb-server", "/usr/sbin") }
func findRedis() (string, error)     { return find("redis-server", "redis-server") }
func findNginx() (string, error)     { return find("nginx", "nginx-light", "/usr/sbin") }

// findMySQL passes over the mysqld that MariaDB installs as a link to its own.
func findMySQL() (string, error) {
	const prefix = "/usr/local/mysql" // MySQL's usual one
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), prefix+"/bin", "/usr/sbin") {
		if path, err := filepath.EvalSymlinks(filepath.Join(dir, "mysqld")); err == nil && filepath.Base(path) != "mariadbd" {
			return path, nil
		}
	}
	return "", fmt.Errorf("MySQL is %w; to have it beside MariaDB: micromamba create -p %s -c conda-forge mysql-server", ErrNotInstalled, prefix)
}

// find looks for a program on the path and then by patterns, of whose matches
// it takes the last.
func find(program, debianPackage string, patterns ...string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	for _, pattern := range patterns {
		if paths, _ := filepath.Glob(filepath.Join(pattern, program)); len(paths) > 0 {
			return paths[len(paths)-1], nil
		}
	}
	return "", fmt.Errorf("%s is %w; on Debian or Ubuntu: apt-get install %s", program, ErrNotInstalled, debianPackage)
}

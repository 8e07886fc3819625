//go:build unix

package server

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"os"
	"path/filepath"

	_ "github.com/go-sql-driver/mysql" // to see whether MariaDB answers
	"github.com/jackc/pgx/v5/pgconn"
)

// Postgres starts PostgreSQL. The superuser "admin" needs no password, and every
// other user needs one. It does not wait for the disk, which loses nothing when
// only the server crashes.
func Postgres() (*Server, error) {
	postgres, err := find("postgres", "postgresql", "/usr/lib/postgresql/*/bin")
	if err != nil {
		return nil, err
	}
	if postgres, err = filepath.EvalSymlinks(postgres); err != nil { // initdb is beside the real one
		return nil, err
	}
	return launch(func(s *Server) error {
		s.argv = []string{
			postgres, "-D", "data", "-h", "127.0.0.1", "-p", s.port, "-k", "", "--fsync=off", "--hot_standby=off",
			"--max_connections=200", "--deadlock_timeout=50ms", "--log_min_messages=fatal",
		}
		s.crash = "QUIT" // KILL would leave shared memory behind
		s.ready = func() error {
			conn, err := pgconn.Connect(context.Background(), "postgres://admin@"+s.Addr+"/postgres?sslmode=disable")
			if err == nil {
				return conn.Close(context.Background())
			}
			_, standby := os.Stat(filepath.Join(s.Dir, "data", "standby.signal"))
			if _, answered := errors.AsType[*pgconn.PgError](err); answered && standby == nil {
				return nil // a standby never gets further
			}
			return err
		}
		if err := s.run(filepath.Join(filepath.Dir(postgres), "initdb"), "-D", "data", "-U", "admin", "-E", "UTF8", "--no-sync"); err != nil {
			return err
		}
		const hba = "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
		return os.WriteFile(filepath.Join(s.Dir, "data", "pg_hba.conf"), []byte(hba), 0o600)
	})
}

// MariaDB starts MariaDB. The user "root" needs no password.
func MariaDB() (*Server, error) {
	mariadbd, err := find("mariadbd", "mariadb-server", "/usr/sbin")
	if err != nil {
		return nil, err
	}
	install, err := find("mariadb-install-db", "mariadb-server")
	if err != nil {
		return nil, err
	}
	return launch(func(s *Server) error {
		common := []string{
			"--no-defaults", "--datadir=" + filepath.Join(s.Dir, "data"),
			"--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=2", "--debug-no-sync",
		}
		s.argv = append(append([]string{mariadbd}, common...), "--bind-address=127.0.0.1", "--port="+s.port, "--socket=socket")
		s.crash = "KILL"
		s.ready = func() error {
			db, err := sql.Open("mysql", "root@tcp("+s.Addr+")/")
			if err != nil {
				return err
			}
			return errors.Join(db.Ping(), db.Close())
		}
		return s.run(install, append(common, "--auth-root-authentication-method=normal", "--skip-test-db")...)
	})
}

// Redis starts Redis, with no password and nothing kept on disk.
func Redis() (*Server, error) {
	redis, err := find("redis-server", "redis-server")
	if err != nil {
		return nil, err
	}
	return launch(func(s *Server) error {
		s.argv = []string{redis, "--bind", "127.0.0.1", "--port", s.port, "--save", ""}
		s.crash = "KILL"
		s.ready = func() error {
			conn, err := net.Dial("tcp", s.Addr)
			if err != nil {
				return err
			}
			return conn.Close()
		}
		return nil
	})
}

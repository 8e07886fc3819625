//go:build unix

package server

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"

	_ "github.com/go-sql-driver/mysql" // to see whether MariaDB or MySQL answers
	"github.com/jackc/pgx/v5/pgconn"
)

// Postgres starts PostgreSQL. The superuser "admin" needs no password, and every
// other user needs one. It does not wait for the disk, which loses nothing when
// only the server crashes.
func Postgres() (*Server, error) {
	return postgres(func(s *Server, bin string) error {
		if err := s.run(filepath.Join(bin, "initdb"), "-D", "data", "-U", "admin", "-E", "UTF8", "--no-sync"); err != nil {
			return err
		}
		const hba = "host all,replication admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
		return os.WriteFile(filepath.Join(s.Dir, "data", "pg_hba.conf"), []byte(hba), 0o600)
	})
}

// Standby starts a hot standby that streams from a server of [Postgres].
func Standby(primary *Server) (*Server, error) {
	return postgres(func(s *Server, bin string) error {
		s.argv = append(s.argv, hotStandby)
		return s.run(filepath.Join(bin, "pg_basebackup"), "-D", "data", "-h", "127.0.0.1", "-p", primary.port, "-U", "admin",
			"--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	})
}

const hotStandby = "--hot_standby=on"

// Demote makes a stopped PostgreSQL start as a hot standby.
func (s *Server) Demote() error {
	s.argv = append(s.argv, hotStandby)
	return os.WriteFile(filepath.Join(s.Dir, "data", "standby.signal"), nil, 0o644)
}

// postgres starts a server on what fill puts in its folder, with the programs in bin.
func postgres(fill func(s *Server, bin string) error) (*Server, error) {
	postgres, err := findPostgres()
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
			if _, answered := errors.AsType[*pgconn.PgError](err); answered && standby == nil && !slices.Contains(s.argv, hotStandby) {
				return nil // such a standby never gets further
			}
			return err
		}
		return fill(s, filepath.Dir(postgres))
	})
}

// PgBouncer starts PgBouncer before the PostgreSQL at addr. Its databases "session"
// and "transaction" are that server's "postgres", pooled in those modes. The user
// "admin" has the password "admin". It tries a server that is down every second.
func PgBouncer(addr string) (*Server, error) {
	pgbouncer, err := findPgBouncer()
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	return launch(func(s *Server) error {
		s.argv, s.crash, s.ready = []string{pgbouncer, "pgbouncer.ini"}, "KILL", s.listening
		ini := fmt.Sprintf(`[databases]
session = host=%[1]s port=%[2]s dbname=postgres pool_mode=session pool_size=50
transaction = host=%[1]s port=%[2]s dbname=postgres pool_mode=transaction
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %[3]s
unix_socket_dir =
auth_type = plain
auth_file = users
max_client_conn = 200
server_login_retry = 1
ignore_startup_parameters = extra_float_digits
`, host, port, s.port)
		return errors.Join(
			os.WriteFile(filepath.Join(s.Dir, "pgbouncer.ini"), []byte(ini), 0o644),
			os.WriteFile(filepath.Join(s.Dir, "users"), []byte(`"admin" "admin"`+"\n"), 0o644))
	})
}

// MariaDB starts MariaDB. The user "root" needs no password.
func MariaDB() (*Server, error) { return MariaDBWith() }

// MariaDBWith is [MariaDB] with more flags for the server.
func MariaDBWith(flags ...string) (*Server, error) {
	mariadbd, err := findMariaDB()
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
		s.argv = slices.Concat([]string{mariadbd}, common, flags, []string{"--bind-address=127.0.0.1", "--port=" + s.port, "--socket=socket"})
		s.crash, s.ready = "KILL", s.pingMySQL
		return s.run(install, append(common, "--auth-root-authentication-method=normal", "--skip-test-db")...)
	})
}

// MySQL starts MySQL itself. The user "root" needs no password.
func MySQL() (*Server, error) { return MySQLWith() }

// MySQLWith is [MySQL] with more flags for the server.
func MySQLWith(flags ...string) (*Server, error) {
	mysqld, err := findMySQL()
	if err != nil {
		return nil, err
	}
	return launch(func(s *Server) error {
		common := []string{
			"--no-defaults", "--datadir=" + filepath.Join(s.Dir, "data"), "--skip-log-bin", "--performance-schema=off",
			"--innodb-redo-log-capacity=16M", "--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=off", "--innodb-flush-method=nosync",
			"--innodb-parallel-read-threads=1", // or each count(*) starts threads
		}
		s.argv = slices.Concat([]string{mysqld}, common, flags, []string{"--bind-address=127.0.0.1", "--port=" + s.port, "--socket=socket", "--mysqlx=off"})
		s.crash, s.ready = "KILL", s.pingMySQL
		return s.run(mysqld, append(common, "--initialize-insecure")...)
	})
}

func (s *Server) pingMySQL() error {
	db, err := sql.Open("mysql", "root@tcp("+s.Addr+")/")
	if err != nil {
		return err
	}
	return errors.Join(db.Ping(), db.Close())
}

// Redis starts Redis, with no password and nothing kept on disk.
func Redis() (*Server, error) {
	redis, err := findRedis()
	if err != nil {
		return nil, err
	}
	return launch(func(s *Server) error {
		s.argv = []string{redis, "--bind", "127.0.0.1", "--port", s.port, "--save", ""}
		s.crash, s.ready = "KILL", s.listening
		return nil
	})
}

func (s *Server) listening() error {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

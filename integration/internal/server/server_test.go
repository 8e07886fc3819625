//go:build unix

package server_test

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/integration/internal/server"
)

func TestServerEndsWithAKilledProcess(t *testing.T) {
	const child = "RETRY_TEST_DIE"
	if os.Getenv(child) != "" {
		s, err := server.Postgres()
		if errors.Is(err, server.ErrNotInstalled) {
			fmt.Print(err)
			os.Exit(3)
		}
		require.NoError(t, err)
		fmt.Printf("%s %q\n", s.Addr, s.Dir)
		require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		select {}
	}

	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), child+"=1")
	out, err := cmd.Output()
	if cmd.ProcessState.ExitCode() == 3 && os.Getenv("RETRY_REQUIRE_SERVERS") != "1" {
		t.Skip(string(out))
	}
	require.EqualError(t, err, "signal: killed", "%s", out)
	var addr, dir string
	_, err = fmt.Sscanf(string(out), "%s %q", &addr, &dir)
	require.NoError(t, err)

	require.Eventually(t, func() bool {
		_, err := os.Stat(dir)
		return errors.Is(err, fs.ErrNotExist)
	}, time.Minute, 10*time.Millisecond, "the folder is removed")
	_, err = net.Dial("tcp", addr)
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
}

func TestMySQLIsNotMariaDBAndSurvivesACrash(t *testing.T) {
	s, err := server.MySQL()
	server.Require(t, err)
	defer func() { assert.NoError(t, s.Close()) }()
	db, err := sql.Open("mysql", "root@tcp("+s.Addr+")/")
	require.NoError(t, err)
	defer db.Close()
	db.SetMaxIdleConns(0)

	var version string
	require.NoError(t, db.QueryRow("SELECT version()").Scan(&version))
	assert.NotContains(t, version, "MariaDB")

	for _, statement := range []string{"CREATE DATABASE d", "CREATE TABLE d.t (n int)", "INSERT INTO d.t VALUES (7)"} {
		_, err = db.Exec(statement)
		require.NoError(t, err)
	}
	s.Crash()
	require.NoError(t, s.Start())
	var n int
	require.NoError(t, db.QueryRow("SELECT n FROM d.t").Scan(&n))
	assert.Equal(t, 7, n)
}

//go:build unix

package integration

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/integration/internal/proxy"
)

var orders = flag.Int("orders", 1500, "how many TestOrdersFromEndToEnd places")

// TestOrdersFromEndToEnd runs the two tiers of examples/orders as processes. COMMITs
// are lost, the service is killed again and again, and the primary crashes and is replaced.
func TestOrdersFromEndToEnd(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds and runs programs")
	}
	program := filepath.Join(t.TempDir(), "orders")
	out, err := exec.Command("go", "build", "-C", "../examples", "-o", program, "./orders").CombinedOutput()
	require.NoError(t, err, "%s", out)

	c := postgresCluster(t)
	c.awaitStandby(t)
	c.run(t, c.primary, "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
	c.relay.Choose(func(request []byte) proxy.Fault {
		if proxy.IsCommit(request) && rand.N(20) == 0 {
			return proxy.CloseAfterCommit + proxy.Fault(rand.N(4))
		}
		return 0
	})

	addr := freeAddr(t)
	var service *exec.Cmd
	start := func() {
		service = exec.CommandContext(t.Context(), program, "-listen", addr, "-dsn", fmt.Sprintf(c.admin, c.relay.Addr()))
		require.NoError(t, service.Start())
	}
	kill := func() {
		require.NoError(t, service.Process.Kill())
		_ = service.Wait() // it was killed
	}
	start()
	defer kill()

	var complaints strings.Builder
	client := exec.CommandContext(t.Context(), program, "-url", "http://"+addr, "-orders", fmt.Sprint(*orders))
	client.Stderr = &complaints
	lines, err := client.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, client.Start())
	var told []string
	for scanner := bufio.NewScanner(lines); scanner.Scan(); {
		told = append(told, scanner.Text())
		switch n := len(told); {
		case n == *orders/3+1:
			c.primary.Crash()
			require.NoError(t, c.primary.Start())
		case n == 2**orders/3+1:
			c.awaitStandby(t)
			c.primary.Crash()
			c.run(t, c.standby, "SELECT pg_promote()")
			c.primary, c.standby = c.standby, c.primary
			c.point(c.primary)
		case n%(*orders/10) == 0 && n < *orders:
			kill()
			start()
		}
	}
	require.NoError(t, client.Wait(), "%s", &complaints)
	require.Len(t, told, *orders)

	stored := map[string]bool{}
	rows, err := c.open(t, c.primary).Query("SELECT number || ' ' || item FROM orders")
	require.NoError(t, err)
	for rows.Next() {
		var line string
		require.NoError(t, rows.Scan(&line))
		stored[line] = true
	}
	require.NoError(t, rows.Err())
	assert.Equal(t, *orders, len(stored))
	for _, line := range told {
		assert.True(t, stored[line], "the client was told of order %s", line)
	}
}

// freeAddr stays below the ephemeral ports, so that no outgoing connection takes it
// while the service is down.
func freeAddr(t *testing.T) string {
	for {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 30000+rand.N(2000))); err == nil {
			require.NoError(t, l.Close())
			return l.Addr().String()
		}
	}
}

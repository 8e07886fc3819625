package retryhttp

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHostTableIsBounded(t *testing.T) {
	hosts := 1_000_000
	if testing.Short() {
		hosts = 20_000
	}
	var table hostTable
	busy, idle := table.lookup("busy"), table.lookup("idle")
	largest := 0
	for i := range hosts {
		table.lookup(strconv.Itoa(i))
		if i%1000 == 0 {
			table.lookup("busy")
		}
		largest = max(largest, len(table.young)+len(table.old))
	}
	assert.Equal(t, 2*hostsPerGeneration, largest)
	assert.Same(t, busy, table.lookup("busy"), "a host in use keeps its budget")
	assert.NotSame(t, idle, table.lookup("idle"))
}

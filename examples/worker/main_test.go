package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWorker(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	deliveries, dead, _ := strings.Cut(out.String(), "Dead letters:\n")
	assert.Contains(t, deliveries, "flaky, delivery 3: error: <nil>")
	assert.Contains(t, deliveries, "Invoices: fine, flaky, unacknowledged\n")
	assert.Equal(t, 1+3+1+4+2, strings.Count(deliveries, "delivery"))
	assert.Equal(t, "  malformed: no customer\n"+
		"  hopeless: retry billing: gave up after 4 attempts (attempt limit reached): price list unavailable\n", dead)
}

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOrders(t *testing.T) {
	var out strings.Builder
	require.NoError(t, demonstrate(t.Context(), &out))
	assert.Equal(t, `The first reply gets lost: order 1, tea
A key of our own:          order 2, jam
the same, repeated:        order 2, jam
and with another body:     422 Unprocessable Entity
Another caller's key:      order 3, jam
6 requests made 3 orders
`, out.String())
}

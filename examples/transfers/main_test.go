package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTransfers(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, ""))
	var done, refused int
	_, err := fmt.Sscanf(out.String(), "%d transfers done, %d refused", &done, &refused)
	require.NoError(t, err)
	assert.Positive(t, done)
	assert.Equal(t, workers*transfersEach, done+refused)
	assert.Contains(t, out.String(), "held 500 and now hold 500")
}

func TestBadDSN(t *testing.T) {
	require.ErrorContains(t, run(t.Context(), new(strings.Builder), "not a DSN"), "cannot parse")
}

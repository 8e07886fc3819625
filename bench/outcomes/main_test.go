package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Every peer must really retry, or the tables would flatter this library.
func TestPeersRetry(t *testing.T) {
	var out strings.Builder
	table{"Layers", peers, []row{play("Layers", "layers", nil, attempts)}}.print(t, &out)
	assert.Contains(t, out.String(), "| Layers | attempts | 3 | 1 | 27 | 27 | 27 | 27 | 27 | 27 | 27 |")
}

package retrygrpc

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestForksAreBounded(t *testing.T) {
	table := targets{base: variant(nil)}
	for i := range 3 * maxForks {
		target := strconv.Itoa(i)
		assert.Same(t, table.fork(target), table.fork(target))
	}
	assert.Len(t, table.forks, maxForks)
}

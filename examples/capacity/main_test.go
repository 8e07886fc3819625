package main

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoRequestIsLost(t *testing.T) {
	const requests = 2000
	var runs []*run
	for _, s := range servers {
		t.Run(s.name, func(t *testing.T) {
			if _, err := exec.LookPath("nginx"); err != nil && s.nginx != "" {
				t.Skip(err)
			}
			r, err := play(s, requests)
			require.NoError(t, err)
			t.Log(r)
			assert.EqualValues(t, requests, r.served.Load())
			runs = append(runs, r)
		})
	}
	path := filepath.Join(t.TempDir(), "capacity.png")
	require.NoError(t, draw(path, runs))
	assert.FileExists(t, path)
}

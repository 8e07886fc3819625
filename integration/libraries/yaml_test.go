package libraries_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/retry/retry"
)

func TestYAML(t *testing.T) {
	var want retry.Config
	require.NoError(t, want.Set("name=007 max_attempts=10 backoff_base=250ms budget=false"))
	written, err := yaml.Marshal(want)
	require.NoError(t, err)
	for _, text := range []string{
		"name: 007\nmax_attempts: 010\nbackoff_base: 250ms\nbudget: false\n",
		"\uFEFF# retries\r\nName: '007'\r\n\r\nmaxAttempts:   10  # or so\r\nBACKOFF-BASE: \"250ms\"\r\nbudget: Off\r\n",
		string(written),
	} {
		var got retry.Config
		require.NoError(t, yaml.Unmarshal([]byte(text), &got), text)
		assert.Equal(t, want, got)
	}
	for text, want := range map[string]string{
		"retries: 3":                       `unknown key "retries"`,
		"backoff:\n  base: 1s":             `unknown key "backoff"`,
		"attempt_timeout: 250":             `attempt_timeout is "250": a duration needs a unit`,
		"max_attempts:":                    "max_attempts needs a single value",
		"max_attempts: [1, 2]":             "max_attempts needs a single value",
		"max_attempts: 1\nmax_attempts: 2": `"max_attempts" already defined`,
		"- max_attempts: 1":                "retry: config: yaml",
	} {
		assert.ErrorContains(t, yaml.Unmarshal([]byte(text), new(retry.Config)), want)
	}
}

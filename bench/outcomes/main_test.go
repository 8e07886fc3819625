package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/retrysim"
)

// Every peer must really retry, or the tables would flatter this library.
func TestPeersRetry(t *testing.T) {
	var out strings.Builder
	table{"Layers", peers, []row{play("Layers", "layers", nil, attempts)}}.print(t, &out)
	assert.Contains(t, out.String(), "| Layers | attempts | 3 | 1 | 27 | 27 | 27 | 27 | 27 | 27 | 27 |")
}

func TestTimeLimitBindsEveryPeer(t *testing.T) {
	s := retrysim.Named("layers")
	s.Layers, s.MaxElapsed = 1, 30*time.Second
	for _, p := range []peer{ours, cenkalti, awsStandard} {
		got := p.run(t, s, 3)
		assert.Greater(t, got.Attempts, 5, p.name)
		assert.Less(t, got.TimeToFail, time.Minute, p.name)
	}
}

func TestLevel(t *testing.T) {
	bar := bar([]toll{{affected: 100, lost: 10, wasted: 300}, {affected: 900, lost: 900, wasted: 200}})
	assert.True(t, toll{lost: 15, wasted: 224}.within(bar))
	assert.False(t, toll{lost: 16, wasted: 224}.within(bar))
	assert.False(t, toll{lost: 15, wasted: 225}.within(bar))
}

func TestScores(t *testing.T) {
	var out strings.Builder
	printScores(t, &out, io.Discard, 1, 3)
	assert.Regexp(t, `\| retry \| [\d.]+% \| [\d.]+% \| [0-3]\.\d\d s \|\n\| cenkalti v4 `, out.String())
}

func TestStrains(t *testing.T) {
	var out strings.Builder
	printStrains(t, &out, strained, 1, 2)
	assert.Regexp(t, `(?s)\| retry, adaptive \| [\d.]+% \| [\d.]+ \|.*\| failsafe-go, adaptive \| [\d.]+% \| [\d.]+ \|`, out.String())
}

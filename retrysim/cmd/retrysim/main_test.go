package main

import (
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"flag"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/retrysim"
)

func output(t *testing.T, args ...string) string {
	t.Helper()
	j, err := parse(args, io.Discard)
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, j.run(t, &out, io.Discard))
	return out.String()
}

func TestFormats(t *testing.T) {
	assert.Regexp(t, `no retry +1 +1 .*\nplain retry +1 +27 .*\nretry defaults +1 +3 `, output(t, "-scenario", "layers"))

	rows, err := csv.NewReader(strings.NewReader(output(t, "-scenario=layers", "-layers=2", "-format=csv",
		"-policy", `name="=a,b" max_attempts=4 layer_counting=false budget=false`))).ReadAll()
	require.NoError(t, err)
	assert.Equal(t, []string{"scenario", "policy", "calls", "attempts"}, rows[0][:4])
	assert.Equal(t, []string{"layers", "'=a,b", "1", "16"}, rows[4][:4])

	var records []struct{ Figures map[string]*float64 }
	require.NoError(t, json.Unmarshal([]byte(output(t, "-scenario=overload", "-rate=20", "-capacity=25", "-format=json")), &records))
	assert.Nil(t, records[1].Figures["recovery_seconds"], "plain retry never recovers")
	assert.NotNil(t, records[2].Figures["recovery_seconds"])
}

func TestRandomIncidents(t *testing.T) {
	path := filepath.Join(t.TempDir(), "incident.svg")
	assert.Contains(t, output(t, "-scenario=random", "-seed=461", "-plot", path), "random 461: "+retrysim.Random(461).About+"\n")
	assert.FileExists(t, path)

	assert.Regexp(t, `3 incidents from seed 10\n\n.*\nno retry +100.0% +1.00 +0.00s\n`, output(t, "-incidents=3", "-seed=10"))

	assert.Contains(t, output(t, "-scenario=strain", "-seed=2"), "strain 2: "+retrysim.Strain(2).About+"\n")
	assert.Regexp(t, `(?s)^strain: 2 incidents from seed 1\n.*for each call\.`, output(t, "-scenario=strain", "-incidents=2"))
}

func TestPictures(t *testing.T) {
	const name = "<b>&</b>"
	path := filepath.Join(t.TempDir(), "blip")
	output(t, "-scenario=blip", "-length=1s", "-policy=name="+name, "-plot", path+".svg")
	svg, err := os.ReadFile(path + ".svg")
	require.NoError(t, err)
	var picture struct {
		Text []string `xml:"g>text"`
	}
	require.NoError(t, xml.Unmarshal(svg, &picture))
	assert.Contains(t, picture.Text, name)

	output(t, "-scenario=layers", "-plot", path+".PNG")
	f, err := os.Open(path + ".PNG")
	require.NoError(t, err)
	defer f.Close()
	_, err = png.Decode(f)
	require.NoError(t, err)
}

func TestRefusals(t *testing.T) {
	for args, want := range map[string]string{
		"-scenario=blimp":             "the standard ones are [flaky",
		"blip":                        "name a scenario with -scenario",
		"-rate=400000":                "the limit is",
		"-incidents=-1":               "must be positive",
		"-incidents=5 -rate=1":        "-rate cannot be combined with -incidents",
		"-incidents=5 -scenario=blip": "-scenario cannot be combined with -incidents",
		"-rate=-1":                    "Rate is -1",
		"-format=xml":                 "table, json or csv",
		"-plot=a.gif":                 ".svg or .png",
		"-plot=no/such/a.png":         "no/such",
		"-policy=max_elapsed=5":       "max_elapsed is \"5\": a duration needs a unit",
		"-scenario=flaky -length=1s":  "needs a scenario with a fault",
	} {
		_, err := parse(strings.Fields(args), io.Discard)
		assert.ErrorContains(t, err, want)
	}

	var help strings.Builder
	_, err := parse([]string{"--help"}, &help)
	require.ErrorIs(t, err, flag.ErrHelp)
	assert.Contains(t, help.String(), "hot-row")
}

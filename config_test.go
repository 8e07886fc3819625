package retry_test

import (
	"encoding/json"
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

func config(t *testing.T, text string) retry.Config {
	t.Helper()
	var c retry.Config
	require.NoError(t, c.Set(text))
	return c
}

func configured(t *testing.T, text string, before ...retry.Option) *retry.Policy {
	t.Helper()
	return retry.MustNew(append(before, config(t, text).Options()...)...)
}

const everyKey = `name="main db" max_attempts=5 max_elapsed=1m0s attempt_timeout=2s max_server_wait=5s ` +
	`backoff_base=250ms backoff_factor=1.5 backoff_max=4s jitter=equal budget=true budget_size=20 budget_ratio=0.1 ` +
	`budget_max_wait=1s layer_counting=false at_most_once=true unknown_errors_permanent=true adaptive_rate=true hedge_after=50ms`

func TestConfigMakesTheSamePolicyAsOptions(t *testing.T) {
	const s, ms = time.Second, time.Millisecond
	want := retry.MustNew(retry.WithName("main db"), retry.WithMaxAttempts(5), retry.WithMaxElapsed(60*s), retry.WithAttemptTimeout(2*s),
		retry.WithMaxServerWait(5*s), retry.WithBackoff(retry.Exponential(250*ms, 1.5, 4*s)), retry.WithJitter(retry.EqualJitter),
		retry.WithOwnBudget(retry.BudgetSize(20), retry.BudgetRatio(0.1), retry.BudgetMaxWait(s)), retry.WithoutLayerCounting(),
		retry.WithAtMostOnce(), retry.WithUnknownErrorsPermanent(), retry.WithAdaptiveRate(), retry.WithHedgeAfter(50*ms))
	assert.Equal(t, want.String(), configured(t, everyKey).String())
	assert.Equal(t, everyKey, config(t, everyKey).String())
	assert.Empty(t, retry.Config{}.Options())

	assert.Contains(t, configured(t, "backoff_base=30s").String(), "Exponential(30s, 2, 30s)")
	assert.Contains(t, configured(t, "backoff_max=50ms").String(), "Exponential(50ms, 2, 50ms)")
	assert.Contains(t, configured(t, "backoff_max=1m", retry.WithBackoff(retry.Exponential(s, 3, 5*s))).String(), "Exponential(1s, 3, 1m0s)")
	assert.Contains(t, configured(t, "at_most_once=false", retry.WithAtMostOnce()).String(), "at most once")
	assert.InDelta(t, 20, configured(t, "budget_size=20").Fork().Budget().State().Size, 0)
}

func TestConfigAsPeopleWriteIt(t *testing.T) {
	want := config(t, "max_attempts=5 backoff_base=250ms jitter=equal")
	for _, text := range []string{
		"MAX_ATTEMPTS=5,BACKOFF_BASE=250MS,JITTER=Equal",
		"\uFEFF  maxAttempts = 5\r\nbackoff-base\t=\t0.25s\r\n\r\njitter='equal'\r\n",
		"jitter=\"equal\"; max_attempts=05;\u00a0backoff_base=250ms;",
	} {
		assert.Equal(t, want, config(t, text), "%q", text)
	}
	for _, text := range []string{
		`{"max_attempts": 5, "backoff_base": "250ms", "jitter": "equal"}`,
		`{"MaxAttempts": "5", "Backoff Base": " 250ms ", "JITTER": "EQUAL"}`,
		`"max_attempts=5 backoff_base=250ms jitter=equal"`,
	} {
		var got retry.Config
		require.NoError(t, json.Unmarshal([]byte(text), &got))
		assert.Equal(t, want, got, text)
		require.NoError(t, json.Unmarshal([]byte("null"), &got))
		assert.Equal(t, want, got)
	}

	got := config(t, "max_attempts=2 jitter=equal")
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.Var(&got, "retry", "")
	require.NoError(t, flags.Parse([]string{"-retry", "max_attempts=5", "-retry", "backoff_base=250ms"}))
	assert.Equal(t, want, got)
}

func TestConfigErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"max_retries=3":                       `unknown key "max_retries"; the keys are name, max_attempts,`,
		"max_elapsed=30":                      `max_elapsed is "30": a duration needs a unit`,
		"max_elapsed=30 s":                    `max_elapsed is "30": a duration needs a unit`,
		"max_elapsed=1d":                      `max_elapsed is "1d": expected a duration`,
		"max_attempts=0":                      `max_attempts is "0": WithMaxAttempts(0): must be at least 1`,
		"max_attempts=2.5":                    `max_attempts is "2.5": expected a whole number`,
		"max_attempts=":                       "max_attempts needs a single value",
		"max_attempts=\njitter=full":          "max_attempts needs a single value",
		"max_attempts=2 maxAttempts=3":        "max_attempts is given twice",
		"max_attempts: 3":                     `expected key=value at "max_attempts: 3"`,
		"backoff_factor=1,5":                  `expected key=value at "5"`,
		"backoff_factor=NaN":                  "the factor must be a finite number",
		"backoff_base=2s backoff_max=1s":      "the base must not exceed the maximum",
		"backoff_base=2s backoff_constant=1s": "cannot be combined with backoff_constant",
		"budget=off budget_size=5":            "cannot be combined with budget=false",
		"jitter=lots":                         "expected one of full, equal, decorrelated, none",
		"at_most_once=maybe":                  "expected true or false",
		`name="\q"`:                           "bad quoting",
	} {
		c := config(t, "name=kept")
		require.ErrorContains(t, c.Set(text), want)
		assert.Equal(t, "name=kept", c.String())
	}
	for text, want := range map[string]string{
		`{"attempt_timeout": 250}`:               `attempt_timeout is "250": a duration needs a unit`,
		`{"backoff": {"base": "1s"}}`:            `unknown key "backoff"`,
		`{"name": ["a"]}`:                        "name needs a single value",
		`{"max_attempts": null}`:                 "max_attempts needs a single value",
		`{"max_attempts": 2, "max_attempts": 3}`: "given twice",
		`[]`:                                     "expected an object or a string",
	} {
		require.ErrorContains(t, json.Unmarshal([]byte(text), new(retry.Config)), want)
	}
}

func TestConfigErrorsStayShort(t *testing.T) {
	long := strings.Repeat("é", 1<<16)
	for _, text := range []string{strings.Repeat("k", 1<<17) + "=1", "jitter=" + long, long, `name="\q` + long + `"`} {
		assert.Less(t, len(new(retry.Config).Set(text).Error()), 500)
	}
	for _, text := range []string{`{"` + long + `": 1}`, `{"max_elapsed": "` + long + `"}`, `["` + long + `"]`} {
		assert.Less(t, len(json.Unmarshal([]byte(text), new(retry.Config)).Error()), 500)
	}
}

func FuzzConfigText(f *testing.F) {
	for _, seed := range []string{everyKey, "", "backoff_constant=0", "name='a=\"b\"',MaxAttempts=Unlimited\r\n", "name=\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var c retry.Config
		if c.Set(text) != nil {
			require.Zero(t, c)
			return
		}
		require.Equal(t, c, config(t, c.String()))
		require.NotContains(t, c.String(), "\n")
		require.NotContains(t, configured(t, text).String(), "\n")

		data, err := json.Marshal(c)
		require.NoError(t, err)
		var decoded retry.Config
		require.NoError(t, json.Unmarshal(data, &decoded))
		require.Equal(t, c, decoded)
	})
}

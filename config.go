package retry

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// A Config is a policy's settings from outside the program. It decodes from a
// JSON object or a YAML mapping, and from one line of text for a flag or an
// environment variable:
//
//	max_attempts=5 backoff_base=250ms jitter=equal
//
// The keys are:
//
//	name                                       text, in double quotes if it has spaces
//	max_attempts                               a count, or unlimited
//	max_elapsed, attempt_timeout               durations, such as 250ms or 1m30s
//	max_server_wait, hedge_after               durations
//	backoff_base, backoff_factor, backoff_max  the arguments of Exponential
//	backoff_constant                           the argument of Constant
//	jitter                                     full, equal, decorrelated or none
//	budget_size, budget_ratio, budget_max_wait the options of the policy's own budget
//	budget, layer_counting                     false switches them off
//	at_most_once, adaptive_rate                true switches them on
//	unknown_errors_permanent                   true switches it on
//
// Keys may be in any letter case, with "_", "-" or nothing between their words.
// Decoding checks the settings as [New] does, and adds them to those that the
// Config has already. After an error the Config is unchanged.
//
// The zero Config has no settings. Configs with equal settings are ==.
type Config struct {
	values [len(keys)]string // in canonical form; empty if not set
}

// A key is the name of a setting and the way to read its value. Reading gives
// the canonical form, which Options can parse without fail.
type key struct {
	name string
	read func(string) (string, error)
}

var keys = [...]key{
	{"name", func(s string) (string, error) { return s, nil }},
	{"max_attempts", readAttempts},
	{"max_elapsed", readDuration},
	{"attempt_timeout", readDuration},
	{"max_server_wait", readDuration},
	{"backoff_base", readDuration},
	{"backoff_factor", readNumber},
	{"backoff_max", readDuration},
	{"backoff_constant", readDuration},
	{"jitter", readJitter},
	{"budget", readSwitch},
	{"budget_size", readCount},
	{"budget_ratio", readNumber},
	{"budget_max_wait", readDuration},
	{"layer_counting", readSwitch},
	{"at_most_once", readSwitch},
	{"unknown_errors_permanent", readSwitch},
	{"adaptive_rate", readSwitch},
	{"hedge_after", readDuration},
}

// keyIndex finds a key however it is spelled, or returns -1.
func keyIndex(name string) int {
	fold := func(s string) string {
		return strings.Map(func(r rune) rune {
			if r == '_' || r == '-' || unicode.IsSpace(r) {
				return -1
			}
			return unicode.ToLower(r)
		}, s)
	}
	name = fold(name)
	return slices.IndexFunc(keys[:], func(k key) bool { return fold(k.name) == name })
}

// A setting is a key and a value as they were written.
type setting struct{ key, value string }

// add is the one way into a Config, whatever the format.
func (c *Config) add(settings []setting) error {
	next := *c
	var seen [len(keys)]bool
	for _, s := range settings {
		i := keyIndex(s.key)
		if i < 0 {
			names := make([]string, len(keys))
			for i, k := range keys {
				names[i] = k.name
			}
			return configError("unknown key %q; the keys are %s", s.key, strings.Join(names, ", "))
		}
		if seen[i] {
			return configError("%s is given twice", keys[i].name)
		}
		seen[i] = true
		value := strings.TrimSpace(s.value)
		if value == "" {
			return configError("%s needs a single value", keys[i].name)
		}
		var err error
		if next.values[i], err = keys[i].read(value); err != nil {
			return configError("%s is %q: %w", keys[i].name, value, err)
		}
	}
	if _, err := New(next.Options()...); err != nil {
		return err
	}
	*c = next
	return nil
}

func configError(format string, args ...any) error {
	return fmt.Errorf("retry: config: "+format, args...)
}

// Options returns the settings as options for [New]. Put them after the
// program's own, which then serve as defaults. A switch that is left in its
// default position gives no option, so a file cannot undo [WithAtMostOnce].
func (c Config) Options() []Option {
	var opts []Option
	for i, k := range keys {
		opt := c.option(k.name, c.values[i])
		if opt == nil {
			continue
		}
		opts = append(opts, func(p *Policy) error {
			if err := opt(p); err != nil {
				return configError("%s is %q: %s", k.name, c.values[i], strings.TrimPrefix(err.Error(), "retry: "))
			}
			return nil
		})
	}
	return opts
}

func (c Config) option(name, value string) Option {
	if value == "" {
		return nil
	}
	switch name {
	case "name":
		return WithName(value)
	case "max_attempts":
		if value == "unlimited" {
			return WithUnlimitedAttempts()
		}
		return WithMaxAttempts(c.count(name, 0))
	case "max_elapsed":
		return WithMaxElapsed(c.duration(name, 0))
	case "attempt_timeout":
		return WithAttemptTimeout(c.duration(name, 0))
	case "max_server_wait":
		return WithMaxServerWait(c.duration(name, 0))
	case "hedge_after":
		return WithHedgeAfter(c.duration(name, 0))
	case "jitter":
		return WithJitter(Jitter(slices.Index(jitterNames[:], value)))
	case "backoff_constant":
		return WithBackoff(Constant(c.duration(name, 0)))
	case "backoff_base", "backoff_factor", "backoff_max":
		return c.exponential()
	case "budget_size", "budget_ratio", "budget_max_wait":
		return c.budget()
	}
	return map[setting]Option{
		{"budget", "false"}:                  WithoutBudget(),
		{"layer_counting", "false"}:          WithoutLayerCounting(),
		{"at_most_once", "true"}:             WithAtMostOnce(),
		{"unknown_errors_permanent", "true"}: WithUnknownErrorsPermanent(),
		{"adaptive_rate", "true"}:            WithAdaptiveRate(),
	}[setting{name, value}]
}

// exponential fills in what is not set from the policy's schedule, moving it
// aside where it would contradict what is.
func (c Config) exponential() Option {
	return func(p *Policy) error {
		if c.value("backoff_constant") != "" {
			return errors.New("it cannot be combined with backoff_constant")
		}
		b := defaultBackoff
		if p.backoff.shape == exponential {
			b = p.backoff
		}
		base := c.duration("backoff_base", min(b.base, c.duration("backoff_max", forever)))
		return WithBackoff(Exponential(base, c.number("backoff_factor", b.factor), c.duration("backoff_max", max(b.max, base))))(p)
	}
}

// budget fills in what is not set from the policy's budget.
func (c Config) budget() Option {
	return func(p *Policy) error {
		if c.value("budget") == "false" {
			return errors.New("it cannot be combined with budget=false")
		}
		b := p.budget
		if b == nil {
			b = defaultBudget
		}
		return WithOwnBudget(
			BudgetSize(c.count("budget_size", int(b.size))),
			BudgetRatio(c.number("budget_ratio", b.ratio)),
			BudgetMaxWait(c.duration("budget_max_wait", b.maxWait)),
		)(p)
	}
}

// value takes a key's own spelling, so it needs none of keyIndex's folding.
func (c Config) value(name string) string {
	return c.values[slices.IndexFunc(keys[:], func(k key) bool { return k.name == name })]
}

func (c Config) duration(name string, unset time.Duration) time.Duration {
	if d, err := time.ParseDuration(c.value(name)); err == nil {
		return d
	}
	return unset
}

func (c Config) number(name string, unset float64) float64 {
	if f, err := strconv.ParseFloat(c.value(name), 64); err == nil {
		return f
	}
	return unset
}

func (c Config) count(name string, unset int) int {
	if n, err := strconv.Atoi(c.value(name)); err == nil {
		return n
	}
	return unset
}

package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysim"
)

const usage = `Retrysim plays a failure against real retry code in virtual time, and compares
no retry, plain retry (backoff and jitter alone), the defaults, and your policies.

Usage:
  retrysim [flags]

Examples:
  retrysim -scenario overload -plot overload.svg
  retrysim -scenario blip -rate 5 -length 1s
  retrysim -scenario random -seed 461 -plot 461.png
  retrysim -incidents 200 -policy "name=mine budget_max_wait=5s"
  retrysim -scenario strain -incidents 200 -policy "name=paced adaptive_rate=true"
  retrysim -scenario quota -policy "name=paced adaptive_rate=true" -format csv

Scenarios:
`

// The names of the scenarios that are drawn from the seed.
const random, strain = "random", "strain"

var families = map[string]func(seed uint64) retrysim.Scenario{random: retrysim.Random, strain: retrysim.Strain}

// parse checks the whole command line, so that nothing is refused after a run.
func parse(args []string, help io.Writer) (job, error) {
	var j job
	var policies []retry.Config
	var given retrysim.Scenario
	flags := flag.NewFlagSet("retrysim", flag.ContinueOnError)
	name := flags.String("scenario", "incident", "the `name` of the scenario")
	flags.Func("policy", "a policy to add, in the `text` form of retry.Config, such as\n\"name=mine max_attempts=5 backoff_base=250ms\"; may be repeated", func(text string) error {
		policies = append(policies, retry.Config{})
		return policies[len(policies)-1].Set(text)
	})
	hedge := flags.Bool("hedge", false, "run your policies through DoHedged")
	format := flags.String("format", "table", "the `form` of the output: table, json or csv")
	flags.StringVar(&j.plot, "plot", "", "draw load and successes over time to this .svg or .png `file`")
	length := flags.Duration("length", 0, "the length of the last fault; the run grows or shrinks with it")
	flags.IntVar(&j.incidents, "incidents", 0, "play this `number` of random incidents, or of strains with -scenario strain,\nfrom -seed on, and print their means")
	given.Seed = 1
	sizeFlags(flags, &given)

	flags.SetOutput(io.Discard)
	if err := flags.Parse(args); err != nil {
		if errors.Is(err, flag.ErrHelp) {
			printUsage(help, flags)
		}
		return j, err
	}
	if flags.NArg() > 0 {
		return j, fmt.Errorf("unexpected argument %q; name a scenario with -scenario", flags.Arg(0))
	}

	if j.family = *name; j.incidents != 0 && families[*name] == nil {
		j.family = random
	}
	j.scenario = retrysim.Named(*name)
	if draw := families[j.family]; draw != nil {
		j.scenario = draw(given.Seed)
	}
	if err := errors.Join(j.scenario.Validate(), checkIncidents(j.incidents, flags)); err != nil {
		return j, err
	}
	if err := resize(&j.scenario, flags, *length); err != nil {
		return j, err
	}
	if j.write = writers[strings.ToLower(*format)]; j.write == nil {
		return j, fmt.Errorf("-format is %q, and must be table, json or csv", *format)
	}
	if err := checkPlot(j.plot); err != nil {
		return j, err
	}
	var err error
	j.contenders, err = contenders(j.scenario, policies, *hedge)
	return j, err
}

// sizeFlags declares the flags that set a field of s, with its values as defaults.
func sizeFlags(flags *flag.FlagSet, s *retrysim.Scenario) {
	flags.Float64Var(&s.Rate, "rate", s.Rate, "`calls` a second, arriving at random (an open workload)")
	flags.IntVar(&s.Workers, "workers", s.Workers, "`callers` that each wait for their last call (a closed workload)")
	flags.DurationVar(&s.Duration, "duration", s.Duration, "how long calls are started")
	flags.IntVar(&s.Clients, "clients", s.Clients, "separate `clients` in the fleet")
	flags.IntVar(&s.Layers, "layers", s.Layers, "nested `retriers` in each call")
	flags.DurationVar(&s.Latency, "latency", s.Latency, "how long an attempt takes")
	flags.DurationVar(&s.MaxLatency, "max-latency", s.MaxLatency, "makes an attempt take any time from -latency to this")
	flags.DurationVar(&s.FailLatency, "fail-latency", s.FailLatency, "how long it takes to fail, if that differs")
	flags.IntVar(&s.Items, "items", s.Items, "`calls` that each worker makes, with a -duration of 0")
	flags.DurationVar(&s.MaxElapsed, "max-elapsed", s.MaxElapsed, "how long callers want to be retried, in place of a count")
	flags.DurationVar(&s.Deadline, "deadline", s.Deadline, "when the context of each call ends")
	flags.Float64Var(&s.Severity, "severity", s.Severity, "the `share` of attempts that a fault fails, from 0 to 1")
	flags.Float64Var(&s.FaultRate, "fault-rate", s.FaultRate, "`calls` a second during a fault")
	flags.Float64Var(&s.FaultCapacity, "fault-capacity", s.FaultCapacity, "`attempts` a second that the queue or the quota takes during a fault")
	flags.Float64Var(&s.FaultDoomed, "fault-doomed", s.FaultDoomed, "the `share` of calls begun in a fault that always fail, from 0 to 1")
	flags.Float64Var(&s.Doomed, "doomed", s.Doomed, "the `share` of calls that always fail, from 0 to 1")
	flags.Float64Var(&s.Flaky, "flaky", s.Flaky, "the `share` of attempts that fail, from 0 to 1")
	flags.Float64Var(&s.Slow, "slow", s.Slow, "the `share` of attempts that are slow, from 0 to 1")
	flags.DurationVar(&s.SlowLatency, "slow-latency", s.SlowLatency, "how long a slow attempt takes")
	flags.Float64Var(&s.Capacity, "capacity", s.Capacity, "`attempts` a second that the server's queue serves")
	flags.DurationVar(&s.Timeout, "timeout", s.Timeout, "how long a caller stays in that queue")
	flags.IntVar(&s.Queue, "queue", s.Queue, "`attempts` in that queue beyond which the server sheds load")
	flags.Float64Var(&s.Quota, "quota", s.Quota, "`attempts` a second that the server admits")
	flags.IntVar(&s.Burst, "burst", s.Burst, "`attempts` that the quota admits at once")
	flags.DurationVar(&s.QuotaWindow, "quota-window", s.QuotaWindow, "the period at whose start the quota is handed out whole")
	flags.IntVar(&s.Concurrency, "concurrency", s.Concurrency, "`attempts` that the server admits at once")
	flags.BoolVar(&s.As503, "as-503", s.As503, "report timeouts and throttles as 503s")
	flags.Uint64Var(&s.Seed, "seed", s.Seed, "the `number` that fixes arrivals and the server's luck, or picks a random incident")
}

// resize applies the flags that were given to s, and checks the result.
func resize(s *retrysim.Scenario, given *flag.FlagSet, length time.Duration) error {
	isGiven := map[string]bool{}
	given.Visit(func(f *flag.Flag) { isGiven[f.Name] = true })
	if isGiven["rate"] || isGiven["workers"] {
		s.Rate, s.Workers = 0, 0
	}
	if isGiven["length"] {
		if len(s.Faults) == 0 || length <= 0 {
			return fmt.Errorf("-length must be positive, and needs a scenario with a fault, such as blip; got %v for %s", length, s.Name)
		}
		last := &s.Faults[len(s.Faults)-1]
		s.Duration += length - last.For
		last.For = length
	}
	var errs []error
	var changes []string
	fields := flag.NewFlagSet("", flag.ContinueOnError)
	sizeFlags(fields, s)
	given.Visit(func(f *flag.Flag) {
		if fields.Lookup(f.Name) != nil {
			errs = append(errs, fields.Set(f.Name, f.Value.String()))
		} else if f.Name != "length" {
			return
		}
		if f.Name != "seed" {
			changes = append(changes, f.Name+" "+f.Value.String())
		}
	})
	if len(changes) > 0 {
		s.About += ", but with " + strings.Join(changes, ", ")
	}
	return errors.Join(append(errs, s.Validate())...)
}

// checkIncidents refuses the flags that are about a single run.
func checkIncidents(n int, given *flag.FlagSet) (err error) {
	if n < 0 {
		return fmt.Errorf("-incidents is %d, and must be positive", n)
	}
	given.Visit(func(f *flag.Flag) {
		namesFamily := f.Name == "scenario" && families[f.Value.String()] != nil
		if n > 0 && !namesFamily && !slices.Contains([]string{"incidents", "seed", "policy", "hedge", "format"}, f.Name) {
			err = fmt.Errorf("-%s cannot be combined with -incidents; to look at one incident, use -scenario random -seed N", f.Name)
		}
	})
	return err
}

func checkPlot(path string) error {
	if path == "" {
		return nil
	}
	if f := plotFormat(path); f != "svg" && f != "png" {
		return fmt.Errorf("-plot is %q, and must end in .svg or .png", path)
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("-plot: %w", err)
	}
	return nil
}

func contenders(s retrysim.Scenario, policies []retry.Config, hedge bool) ([]contender, error) {
	var common []retry.Option
	if s.HotRow {
		common = append(common, retry.WithMaxElapsed(5*time.Minute)) // every writer has to win once
	}
	plain := append([]retry.Option{
		// A nanosecond off the default schedule, which adapts to throttles and conflicts.
		retry.WithBackoff(retry.Exponential(100*time.Millisecond+1, 2, 10*time.Second)),
		retry.WithoutBudget(), retry.WithoutLayerCounting(),
	}, common...)
	list := []contender{
		{"no retry", retrysim.Policy(retry.MustNew(retry.WithMaxAttempts(1)))},
		{"plain retry", retrysim.Policy(retry.MustNew(plain...))},
		{"retry defaults", retrysim.Policy(retry.MustNew(common...))},
	}
	if s.Slow > 0 || hedge && len(policies) == 0 {
		list = append(list, contender{"retry hedged", retrysim.Hedged(nil)})
	}
	for _, config := range policies {
		p, err := retry.New(config.Options()...)
		if err != nil {
			return nil, err
		}
		c := contender{p.Name(), retrysim.Policy(p)}
		if c.name == "" {
			c.name = config.String()
		}
		if hedge {
			c.client = retrysim.Hedged(p)
		}
		list = append(list, c)
	}
	return list, nil
}

func printUsage(w io.Writer, flags *flag.FlagSet) {
	fmt.Fprint(w, usage)
	for _, s := range retrysim.Scenarios() {
		fmt.Fprintf(w, "  %-9s %s\n", s.Name, s.About)
	}
	fmt.Fprintf(w, "  %-9s %s\n", random, "the incident that -seed stands for")
	fmt.Fprintf(w, "  %-9s %s\n", strain, "the same, on a server of limited capacity")
	fmt.Fprint(w, "\nFlags (a size that is not given comes from the scenario):\n")
	flags.SetOutput(w)
	flags.PrintDefaults()
}

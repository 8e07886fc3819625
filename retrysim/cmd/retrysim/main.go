// Retrysim shows what retry policies do in a failure. It plays a scenario
// against no retry, plain retry, the library's defaults and any policies of
// yours, and prints the outcome. Run it with -help for the details.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/retry/retry/retrysim"
)

func main() {
	job, err := parse(os.Args[1:], os.Stdout)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%v\nRun retrysim -help for the flags and scenarios.\n", err)
		os.Exit(2)
	}
	retrysim.Main(func(t *testing.T) error { return job.run(t, os.Stdout, os.Stderr) })
}

// A job is a checked command line.
type job struct {
	scenario   retrysim.Scenario
	contenders []contender
	incidents  int // if set, scenario is the first of so many of its family
	family     string
	write      func(io.Writer, report) error
	plot       string
}

type contender struct {
	name   string
	client retrysim.Client
}

type outcome struct {
	name string
	retrysim.Result
}

func (j job) run(t *testing.T, stdout, stderr io.Writer) error {
	if j.incidents > 0 {
		return j.write(stdout, j.survey(t, stderr))
	}
	var outcomes []outcome
	for _, c := range j.contenders {
		s := j.scenario
		var stop func()
		s.Progress, stop = progress(stderr, c.name)
		outcomes = append(outcomes, outcome{c.name, retrysim.Run(t, s, c.client)})
		stop()
	}
	if err := j.write(stdout, single(j.scenario, outcomes)); err != nil || j.plot == "" {
		return err
	}
	return drawFile(j.plot, j.scenario, outcomes)
}

// survey plays random incidents, and sums them up for each contender.
func (j job) survey(t *testing.T, stderr io.Writer) report {
	first := j.scenario.Seed
	r := report{
		name: j.family, about: fmt.Sprintf("%d incidents from seed %d", j.incidents, first),
		columns: []column{{"lost_percent", "lost", "%.1f%%"}, {"wasted_per_call", "wasted", "%.2f"}, {"longest_wait_seconds", "longest wait", "%.2fs"}},
	}
	calls, which := func(r retrysim.Result) int { return r.Affected }, "call that met a failure"
	if j.family == strain { // where a call that is paced may meet none
		calls, which = func(r retrysim.Result) int { return r.Total }, "call"
	}
	r.note = "Lost calls and wasted attempts are means over incidents, for each " + which + ".\n" +
		"The longest wait is that of the incidents in which callers asked for no patience."
	for _, c := range j.contenders {
		var lost, wasted, longest float64
		done, stop := progress(stderr, c.name)
		for i := range j.incidents {
			s := families[j.family](first + uint64(i))
			result := retrysim.Run(t, s, c.client)
			lost += float64(result.Lost) / float64(max(1, calls(result)))
			wasted += float64(result.Wasted) / float64(max(1, calls(result)))
			if s.MaxElapsed == 0 {
				longest = max(longest, result.LongestWait.Seconds())
			}
			done(float64(i+1) / float64(j.incidents))
		}
		stop()
		n := float64(j.incidents)
		r.rows = append(r.rows, row{c.name, []float64{100 * lost / n, wasted / n, longest}})
	}
	return r
}

// progress prints the latest report every two seconds of real time, so a short
// run prints nothing.
func progress(w io.Writer, name string) (done func(float64), stop func()) {
	var share atomic.Uint64
	stopped := make(chan struct{})
	go func() {
		for tick := time.Tick(2 * time.Second); ; {
			select {
			case <-tick:
				fmt.Fprintf(w, "%s: %.0f%%\n", name, 100*math.Float64frombits(share.Load()))
			case <-stopped:
				return
			}
		}
	}()
	return func(f float64) { share.Store(math.Float64bits(f)) }, func() { stopped <- struct{}{} }
}

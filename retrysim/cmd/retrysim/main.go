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
	write      func(io.Writer, retrysim.Scenario, []outcome) error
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
	var outcomes []outcome
	for _, c := range j.contenders {
		s := j.scenario
		var stop func()
		s.Progress, stop = progress(stderr, c.name)
		outcomes = append(outcomes, outcome{c.name, retrysim.Run(t, s, c.client)})
		stop()
	}
	if err := j.write(stdout, j.scenario, outcomes); err != nil || j.plot == "" {
		return err
	}
	return drawFile(j.plot, j.scenario, outcomes)
}

// progress prints the latest report every two seconds of real time, so a short
// run prints nothing.
func progress(w io.Writer, name string) (report func(float64), stop func()) {
	var share atomic.Uint64
	done := make(chan struct{})
	go func() {
		for tick := time.Tick(2 * time.Second); ; {
			select {
			case <-tick:
				fmt.Fprintf(w, "%s: %.0f%%\n", name, 100*math.Float64frombits(share.Load()))
			case <-done:
				return
			}
		}
	}()
	return func(f float64) { share.Store(math.Float64bits(f)) }, func() { done <- struct{}{} }
}

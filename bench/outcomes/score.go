package main

import (
	"fmt"
	"io"
	"math"
	"testing"
	"time"

	"github.com/retry/retry/retrysim"
)

// An incident in which fewer calls than this meet a failure is played several
// times, since jitter would otherwise decide it.
const (
	smallIncident = 200
	smallRuns     = 5
)

// A toll is what an incident cost one library, as a mean over its runs.
type toll struct {
	affected, lost, wasted float64
	longestWait            time.Duration
}

func (o toll) String() string { return fmt.Sprintf("%.0f, %.0f", o.lost, o.wasted) }

// measure plays an incident against a library.
func measure(t *testing.T, s scenario, p peer) toll {
	var sum toll
	var runs float64
	for ; runs == 0 || runs < smallRuns && sum.affected/runs < smallIncident; runs++ {
		r := p.run(t, s, 3)
		sum.affected += float64(r.Affected)
		sum.lost += float64(r.Lost)
		sum.wasted += float64(r.Wasted)
		sum.longestWait = max(sum.longestWait, r.LongestWait)
		s.Seed += 1 << 32
	}
	return toll{sum.affected / runs, sum.lost / runs, sum.wasted / runs, sum.longestWait}
}

// bar returns the most that a library may lose and waste and still be level with
// the best of its rivals at each. The calls that met a failure are counted where
// they are fewest: a pool that fails quickly makes many more.
func bar(rivals []toll) toll {
	best := toll{affected: math.Inf(1), lost: math.Inf(1), wasted: math.Inf(1)}
	for _, r := range rivals {
		best = toll{affected: min(best.affected, r.affected), lost: min(best.lost, r.lost), wasted: min(best.wasted, r.wasted)}
	}
	slack := 0.02*best.affected + 2
	return toll{lost: 1.1*best.lost + slack, wasted: 1.1*best.wasted + slack}
}

func (o toll) within(bar toll) bool { return o.lost <= bar.lost && o.wasted <= bar.wasted }

// A score sums up one library's incidents.
type score struct {
	incidents, level int
	lostShares       float64
	longestWait      time.Duration // of a call with three attempts
}

func (c *score) add(s scenario, o, bar toll) {
	c.incidents++
	if o.within(bar) {
		c.level++
	}
	if o.affected > 0 {
		c.lostShares += o.lost / o.affected
	}
	if s.MaxElapsed == 0 {
		c.longestWait = max(c.longestWait, o.longestWait)
	}
}

// printScores plays n random incidents against this library and its rivals. It
// lists on behind those in which this library is not level.
func printScores(t *testing.T, w, behind io.Writer, firstSeed uint64, n int) {
	libraries := []peer{ours, cenkalti, awsStandard}
	scores := make([]score, len(libraries))
	for i := range uint64(n) {
		s := retrysim.Random(firstSeed + i)
		var tolls []toll
		for _, p := range libraries {
			tolls = append(tolls, measure(t, s, p))
		}
		bar := bar(tolls[1:])
		for j, o := range tolls {
			scores[j].add(s, o, bar)
		}
		if !tolls[0].within(bar) {
			fmt.Fprintf(behind, "%s: %s\n\tlost and wasted: %v; level is %v\n", s.Name, s.About, tolls[0], bar)
		}
	}

	fmt.Fprintf(w, "### %d random incidents, from seed %d\n\n", n, firstSeed)
	fmt.Fprintln(w, "| Library | Level | Lost | Longest wait with three attempts |\n|---|---|---|---|")
	for j, c := range scores {
		fmt.Fprintf(w, "| %s | %s | %s | %s |\n", libraries[j].name,
			percent(float64(c.level)/float64(c.incidents)), percent(c.lostShares/float64(c.incidents)), seconds(c.longestWait))
	}
	fmt.Fprintln(w)
}

var strained = []peer{oursAdaptive, ours, cenkalti, awsStandard, failsafeAdaptive}

// printStrains plays n strains against each library. The figures are for each
// call, and not each that met a failure, since a call that is paced may meet none.
func printStrains(t *testing.T, w io.Writer, libraries []peer, firstSeed uint64, n int) {
	fmt.Fprintf(w, "### %d strains, from seed %d\n\n", n, firstSeed)
	fmt.Fprintln(w, "| Library | Calls lost | Failed attempts for each call |\n|---|---|---|")
	for _, p := range libraries {
		var lost, wasted float64
		for i := range uint64(n) {
			r := p.run(t, retrysim.Strain(firstSeed+i), 3)
			lost += float64(r.Lost) / float64(r.Total)
			wasted += float64(r.Wasted) / float64(r.Total)
		}
		fmt.Fprintf(w, "| %s | %s | %.3f |\n", p.name, percent(lost/float64(n)), wasted/float64(n))
	}
	fmt.Fprintln(w)
}

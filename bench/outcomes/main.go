// Outcomes runs this library and its peers through the simulator. It prints their
// score over random incidents and strains, and then tables of named scenarios.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/retry/retry/retrysim"
)

func main() {
	flags := flag.NewFlagSet("outcomes", flag.ExitOnError)
	incidents := flags.Uint("incidents", 900, "how many random incidents to score")
	strains := flags.Uint("strains", 600, "how many strains to score")
	slow := flags.Bool("aws-adaptive", false, "score the AWS SDK's adaptive mode on the strains too; one with a long backlog can take minutes")
	seed := flags.Uint64("seed", 2_000_000, "the seed of the first incident, and of the first strain")
	verbose := flags.Bool("v", false, "list the incidents in which this library is not level")
	named := flags.Bool("tables", true, "print the tables of named scenarios")
	_ = flags.Parse(os.Args[1:]) // exits on an error

	if *slow {
		strained = append(strained, awsAdaptive)
	}
	behind := io.Discard
	if *verbose {
		behind = os.Stderr
	}
	retrysim.Main(func(t *testing.T) error {
		if *incidents > 0 {
			printScores(t, os.Stdout, behind, *seed, int(*incidents))
		}
		if *strains > 0 {
			printStrains(t, os.Stdout, strained, *seed, int(*strains))
		}
		if !*named {
			return nil
		}
		for _, table := range tables {
			table.print(t, os.Stdout)
		}
		fmt.Println("| Library | Settings |\n|---|---|")
		for _, p := range append(slices.Clone(peers), oursAdaptive, failsafeAdaptive, oursHedged, failsafeHedged) {
			fmt.Printf("| %s | %s |\n", p.name, p.settings)
		}
		return nil
	})
}

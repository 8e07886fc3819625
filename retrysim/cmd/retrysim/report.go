package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/retry/retry/retrysim"
)

var writers = map[string]func(io.Writer, retrysim.Scenario, []outcome) error{
	"table": writeTable, "json": writeJSON, "csv": writeCSV,
}

// A column is one figure of a result. NaN stands for "never".
type column struct {
	key, title, format string
	value              func(retrysim.Result) float64
}

// columns returns the figures that mean something in s.
func columns(s retrysim.Scenario) []column {
	type result = retrysim.Result
	list := []column{
		{"calls", "calls", "%.0f", func(r result) float64 { return float64(r.Calls) }},
		{"attempts", "attempts", "%.0f", func(r result) float64 { return float64(r.Attempts) }},
		{"load", "load", "%.3f", result.Load},
		{"failed_percent", "failed", "%.1f%%", func(r result) float64 { return 100 * r.FailedShare() }},
		{"time_to_fail_seconds", "time to fail", "%.2fs", func(r result) float64 { return r.TimeToFail.Seconds() }},
		{"p999_seconds", "p99.9", "%.3fs", func(r result) float64 { return r.P999.Seconds() }},
	}
	if len(s.Faults) > 0 && s.Stragglers == 0 {
		list = append(list, column{"recovery_seconds", "recovery", "%.0fs", func(r result) float64 {
			if !r.Recovered {
				return math.NaN()
			}
			return r.Recovery.Seconds()
		}})
	}
	if s.Quota > 0 {
		list = append(list, column{"quota_unused_percent", "quota unused", "%.1f%%", func(r result) float64 { return 100 * r.QuotaUnused }})
	}
	if s.Duration == 0 {
		list = append(list, column{"elapsed_seconds", "last done", "%.2fs", func(r result) float64 { return r.Elapsed.Seconds() }})
	}
	return list
}

// printable keeps a policy's name from moving the cursor or breaking a line.
func printable(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, name)
}

func writeTable(w io.Writer, s retrysim.Scenario, outcomes []outcome) error {
	fmt.Fprintf(w, "%s: %s\n\n", s.Name, s.About)
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "policy")
	for _, c := range columns(s) {
		fmt.Fprint(table, "\t", c.title)
	}
	for _, o := range outcomes {
		fmt.Fprint(table, "\n", printable(o.name))
		for _, c := range columns(s) {
			if v := c.value(o.Result); math.IsNaN(v) {
				fmt.Fprint(table, "\tnever")
			} else {
				fmt.Fprintf(table, "\t"+c.format, v)
			}
		}
	}
	fmt.Fprint(table, "\n\nLoad is attempts for each call.")
	if s.Stragglers > 0 {
		fmt.Fprint(table, " The figures cover the calls after the outage.")
	} else if len(s.Faults) > 0 {
		fmt.Fprint(table, " The figures cover what began during a fault.")
	}
	fmt.Fprintln(table)
	return table.Flush()
}

func writeJSON(w io.Writer, s retrysim.Scenario, outcomes []outcome) error {
	type record struct {
		Scenario string              `json:"scenario"`
		Policy   string              `json:"policy"`
		Figures  map[string]*float64 `json:"figures"`
	}
	var records []record
	for _, o := range outcomes {
		r := record{s.Name, o.name, map[string]*float64{}}
		for _, c := range columns(s) {
			r.Figures[c.key] = nil
			if v := c.value(o.Result); !math.IsNaN(v) {
				r.Figures[c.key] = &v
			}
		}
		records = append(records, r)
	}
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	return e.Encode(records)
}

func writeCSV(w io.Writer, s retrysim.Scenario, outcomes []outcome) error {
	header := []string{"scenario", "policy"}
	for _, c := range columns(s) {
		header = append(header, c.key)
	}
	var rows [][]string
	for _, o := range outcomes {
		row := []string{s.Name, printable(o.name)}
		if strings.IndexAny(row[1], "=+-@") == 0 {
			row[1] = "'" + row[1] // or a spreadsheet runs it as a formula
		}
		for _, c := range columns(s) {
			cell := ""
			if v := c.value(o.Result); !math.IsNaN(v) {
				cell = strconv.FormatFloat(v, 'f', -1, 64)
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(slices.Insert(rows, 0, header))
}

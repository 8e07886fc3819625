package writes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/internal/writes"
)

// whoMayRepeat is the whole rule. The first row that fits counts, and * fits all.
//
// Safety: Unsafe, Keyed, Idempotent, Read. Override: as Declared, at most Once, all
// Idempotent. Effects: None, Refused, Applied, Unknown. Flags: no, yes.
const whoMayRepeat = `
	safety override own earlier safe unsafe halted rejected marked    who

	*      *        *   AU      *    *      *      y        *         nobody

	*      I        *   *       *    *      *      *        *         anyone

	*      DO       *   *       *    *      y      *        *         nobody
	*      DO       *   *       *    U      *      *        *         nobody
	*      DO       *   *       *    A      *      *        n         nobody

	U      D        AU  *       *    *      *      *        *         nobody
	UKI    O        AU  *       *    *      *      *        *         nobody
	R      O        AU  *       *    *      *      *        *         above

	K      D        AU  *       *    *      *      *        *         here
	K      D        *   AU      *    *      *      *        *         here
	K      D        *   *       AU   *      *      *        *         here
	K      D        *   *       *    A      *      *        *         here

	*      DO       NR  *       *    *      *      *        *         anyone
	IR     D        AU  *       *    *      *      *        *         anyone
`

const whatHappened = `
	safety override own earlier safe unsafe halted rejected marked    effect

	UKI    *        U   *       *    *      *      *        *         U
	*      *        *   U       *    *      *      *        *         U
	*      *        *   *       U    *      *      *        *         U
	*      *        *   *       *    U      *      *        *         U

	UKI    *        A   *       *    *      *      *        *         A
	*      *        *   A       *    *      *      *        *         A
	*      *        *   *       A    *      *      *        *         A
	*      *        *   *       *    A      *      *        *         A

	*      *        *   *       *    *      y      *        *         U

	UKI    *        R   *       *    *      *      *        *         R
	*      *        *   R       *    *      *      *        *         R
	*      *        *   *       R    *      *      *        *         R
	*      *        *   *       *    R      *      *        *         R

	*      *        *   *       *    *      *      *        *         N
`

const effects = "NRAU"

// columns are the letters of each column's values, in the order of their numbers.
var columns = []string{"UKIR", "DOI", effects, effects, effects, effects, "ny", "ny", "ny"}

func TestTheWholeTable(t *testing.T) {
	who := map[[2]bool]string{{false, false}: "nobody", {true, false}: "here", {false, true}: "above", {true, true}: "anyone"}
	for table, result := range map[string]func(writes.Ruling) string{
		whoMayRepeat: func(r writes.Ruling) string { return who[[2]bool{r.Retry, r.Repeat}] },
		whatHappened: func(r writes.Ruling) string { return effects[r.Effect : r.Effect+1] },
	} {
		rows := slices.Collect(slices.Chunk(strings.Fields(table), len(columns)+1))[1:]
		used := map[int]bool{}
		everyCase(nil, func(v []int) {
			e := writes.Evidence{
				Safety: writes.Safety(v[0]), Override: writes.Override(v[1]),
				Own: writes.Effect(v[2]), Earlier: writes.Effect(v[3]), Safe: writes.Effect(v[4]), Unsafe: writes.Effect(v[5]),
				Halted: v[6] == 1, Rejected: v[7] == 1, Marked: v[8] == 1,
			}
			i := slices.IndexFunc(rows, func(row []string) bool { return fits(row, v) })
			require.GreaterOrEqual(t, i, 0, "no row for %+v", e)
			require.Equal(t, rows[i][len(columns)], result(writes.Decide(e)), fmt.Sprintf("%+v", e))
			used[i] = true
		})
		assert.Len(t, used, len(rows), "every row decides some case")
	}
}

func everyCase(values []int, f func([]int)) {
	if len(values) == len(columns) {
		f(values)
		return
	}
	for v := range len(columns[len(values)]) {
		everyCase(append(values, v), f)
	}
}

func fits(row []string, values []int) bool {
	for i, v := range values {
		if row[i] != "*" && !strings.Contains(row[i], columns[i][v:v+1]) {
			return false
		}
	}
	return true
}

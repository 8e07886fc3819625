package clients

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

// A comparison runs a client's codes through its own test of what to retry and
// through ours. A new version of the client that changes its mind fails it.
type comparison struct {
	t                    *testing.T
	codes                int
	onlyOurs, onlyTheirs []string
}

// reasons holds, for each reason to differ, the codes that it explains, with spaces
// between them. A code may be a range, such as 500-599.
type reasons map[string]string

func (c *comparison) add(code any, theyRetry bool, err error) {
	c.t.Helper()
	require.Error(c.t, err, code)
	c.codes++
	switch class, _ := retry.Classify(err); {
	case class != permanent && !theyRetry:
		c.onlyOurs = append(c.onlyOurs, fmt.Sprint(code))
	case class == permanent && theyRetry:
		c.onlyTheirs = append(c.onlyTheirs, fmt.Sprint(code))
	}
}

// addStatuses adds every failing status. own has the client's retries on, with no waits.
func (c *comparison) addStatuses(own, off sdk, body func(status int) string, header ...string) {
	var answer http.HandlerFunc
	s := serve(c.t, func(w http.ResponseWriter, r *http.Request) { answer(w, r) })
	retrying, once := own(c.t, s.URL, s.Client()), off(c.t, s.URL, s.Client())
	for status := 400; status < 600; status++ {
		before := s.count()
		answer = func(w http.ResponseWriter, r *http.Request) {
			if s.count() == before+2 {
				reply(http.StatusOK, "{}")(w, r)
			} else {
				reply(status, body(status), header...)(w, r)
			}
		}
		_ = retrying(c.t.Context())
		theyRetry := s.count() > before+1
		before = s.count()
		c.add(status, theyRetry, once(c.t.Context()))
	}
}

// differs checks that the codes which only one side retries are exactly these.
func (c *comparison) differs(onlyOurs, onlyTheirs reasons) {
	c.t.Helper()
	assert.ElementsMatch(c.t, onlyOurs.codes(), c.onlyOurs, "retried only by this library")
	assert.ElementsMatch(c.t, onlyTheirs.codes(), c.onlyTheirs, "retried only by the client")
	c.t.Logf("%d codes: %d retried only by this library, %d only by the client", c.codes, len(c.onlyOurs), len(c.onlyTheirs))
}

func (r reasons) codes() (codes []string) {
	for _, list := range r {
		for code := range strings.FieldsSeq(list) {
			var first, last int
			if n, _ := fmt.Sscanf(code, "%d-%d", &first, &last); n < 2 {
				codes = append(codes, code)
				continue
			}
			for ; first <= last; first++ {
				codes = append(codes, fmt.Sprint(first))
			}
		}
	}
	return codes
}

// The reasons that several HTTP clients share.
const (
	tooEarly       = "RFC 8470 has a client retry a 425"
	unlistedStatus = "RFC 9110 has a client take a status that it does not know for 500"
	unlisted5xx    = "509 512-524 527-599"
	lastingStatus  = "the server lacks a feature or space, or is set up wrongly"
	lasting5xx     = "501 505-508 510 511 525 526"
	lostRace       = "it heals if the operation reads again, which the client alone cannot do"
)

//go:build unix

package main

import (
	"bufio"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const asService = "RUN_AS_SERVICE"

func TestMain(m *testing.M) {
	if os.Getenv(asService) != "" {
		main()
		return
	}
	m.Run()
}

// prices is the downstream API. The price of "slow" waits for release.
type prices struct {
	down    atomic.Bool
	release chan struct{}
	asked   sync.Map // by item
}

func (p *prices) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	item := strings.TrimPrefix(r.URL.Path, "/")
	if p.asked.Store(item, nil); item == "slow" {
		<-p.release
	} else if p.down.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	fmt.Fprint(w, 250)
}

// A service is the program, running in a process of its own.
type service struct {
	*exec.Cmd
	url   string
	lines *bufio.Scanner
	log   []string
}

func start(t *testing.T, args ...string) *service {
	s := &service{Cmd: exec.CommandContext(t.Context(), os.Args[0], append(args, "-listen", "127.0.0.1:0")...)}
	s.Env = append(os.Environ(), asService+"=1", "GORACE=atexit_sleep_ms=0")
	stderr, err := s.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, s.Start())
	s.lines = bufio.NewScanner(stderr)
	_, addr, _ := strings.Cut(s.await(t, "serving"), "address=")
	s.url = "http://" + addr
	return s
}

// await reads the log up to a line that has text.
func (s *service) await(t *testing.T, text string) string {
	for s.lines.Scan() {
		if s.log = append(s.log, s.lines.Text()); strings.Contains(s.lines.Text(), text) {
			return s.lines.Text()
		}
	}
	require.FailNow(t, "the log has no line with "+text, strings.Join(s.log, "\n"))
	return ""
}

func TestAnOutageAndThenSIGTERM(t *testing.T) {
	api, file := &prices{release: make(chan struct{})}, filepath.Join(t.TempDir(), "orders.db")
	downstream := httptest.NewServer(api)
	defer downstream.Close()
	release := sync.OnceFunc(func() { close(api.release) })
	defer release()
	s := start(t, "-prices", downstream.URL, "-db", file)

	var statuses sync.Map // by item
	var orders sync.WaitGroup
	var lastAnswer atomic.Int64
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	order := func(item string) {
		orders.Go(func() {
			if resp, err := client.Post(s.url+"/orders/"+item, "", nil); err == nil {
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
				statuses.Store(item, resp.StatusCode)
				lastAnswer.Store(time.Now().UnixNano())
			}
		})
	}
	var stopped atomic.Bool
	defer stopped.Store(true)
	orders.Go(func() {
		for n, tick := 0, time.Tick(5*time.Millisecond); !stopped.Load(); n++ {
			order(fmt.Sprint("item-", n))
			<-tick
		}
	})
	has := func(m *sync.Map, item string) func() bool {
		return func() bool { _, ok := m.Load(item); return ok }
	}

	require.Eventually(t, has(&statuses, "item-100"), time.Minute, time.Millisecond)
	api.down.Store(true)
	s.await(t, "dependency is not answering")
	api.down.Store(false)
	s.await(t, "dependency is back")
	require.Eventually(t, has(&statuses, "item-800"), time.Minute, time.Millisecond)

	api.down.Store(true)
	s.await(t, "dependency is not answering")
	order("slow")
	require.Eventually(t, has(&api.asked, "slow"), time.Minute, time.Millisecond)
	require.NoError(t, s.Process.Signal(syscall.SIGTERM))
	s.await(t, "ended for a shutdown")
	stopped.Store(true)
	release()
	s.await(t, "done")
	require.NoError(t, s.Wait())
	exited := time.Now()
	orders.Wait()

	db, err := sql.Open("sqlite", file)
	require.NoError(t, err)
	defer db.Close()
	counts := map[int]int{}
	for item := range api.asked.Range {
		status, answered := statuses.Load(item)
		require.True(t, answered, "%s was in flight and got no answer", item)
		var rows int
		require.NoError(t, db.QueryRow("SELECT count(*) FROM orders WHERE item = ?", item).Scan(&rows))
		assert.Equal(t, map[int]int{1: http.StatusCreated, 0: http.StatusServiceUnavailable}[rows], status, "%s has %d rows", item, rows)
		counts[status.(int)]++
	}
	slow, _ := statuses.Load("slow")
	assert.Equal(t, http.StatusCreated, slow)
	assert.Positive(t, counts[http.StatusServiceUnavailable])
	assert.Less(t, len(s.log), 60)
	t.Logf("%s\nstatuses: %v; it exited %v after the last answer", strings.Join(s.log, "\n"), counts, exited.Sub(time.Unix(0, lastAnswer.Load())))
}

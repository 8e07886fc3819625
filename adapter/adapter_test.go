package adapter_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retrytest"
)

func TestTimer(t *testing.T) {
	a := adapter.Attempt{Timeout: time.Second}
	synctest.Test(t, func(t *testing.T) {
		ctx, timer := a.Start(t.Context())
		assert.Same(t, io.EOF, timer.Stop(io.EOF))
		time.Sleep(time.Hour)
		require.NoError(t, ctx.Err(), "the timeout is lifted")
		timer.Cancel(nil)
		require.Error(t, ctx.Err())

		const late = "no response within the attempt timeout of 1s"
		for want, result := range map[string]func(context.Context) error{
			late:           context.Cause,
			late + ": EOF": func(context.Context) error { return io.EOF },
		} {
			ctx, timer = a.Start(t.Context())
			<-ctx.Done()
			err := timer.Stop(result(ctx))
			require.EqualError(t, err, want)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			class, _ := retry.Classify(err)
			assert.Equal(t, retry.ClassTransient, class)
		}
		ctx, timer = a.Start(t.Context())
		<-ctx.Done()
		assert.NotErrorIs(t, timer.Stop(ctx.Err()), context.Canceled)
	})
}

func TestHosts(t *testing.T) {
	p := retry.MustNew()
	hosts := adapter.NewHosts(p)
	assert.Same(t, p, hosts.Get("first"))
	busy, idle := hosts.Get("busy"), hosts.Get("idle")
	assert.NotSame(t, p.Budget(), busy.Budget())
	for i := range 5000 {
		hosts.Get(fmt.Sprint("host-", i))
		require.Same(t, busy, hosts.Get("busy"))
	}
	assert.Same(t, p, hosts.Get("first"))
	assert.NotSame(t, idle, hosts.Get("idle"))
}

func TestReport(t *testing.T) {
	h := http.Header{}
	adapter.Report{}.Write(h.Set)
	assert.Empty(t, h)
	adapter.Report{Attempts: 5000, Unknown: true}.Write(h.Set)
	assert.Equal(t, http.Header{"Retry-Attempts": {"1000"}, "Retry-Outcome": {"unknown"}}, h)
	assert.Equal(t, adapter.Report{Attempts: 1000, Unknown: true}, adapter.ReadReport(h.Values))

	for _, absurd := range []string{"1001", "-3", "+3", "three", "0", "99999999999999999999"} {
		h = http.Header{"Retry-Attempts": {absurd}, "Retry-Outcome": {"fine"}}
		assert.Equal(t, adapter.Report{Attempts: 1}, adapter.ReadReport(h.Values), absurd)
	}
}

func TestTally(t *testing.T) {
	ctx, tally := adapter.NewTally(retrytest.Context(t))
	assert.Zero(t, retry.Attempt(ctx))
	require.NoError(t, retry.Do(ctx, retrytest.Fail(io.EOF).Op, nil))
	assert.Zero(t, tally.Report())

	for _, tc := range []struct {
		effect adapter.Effect
		want   adapter.Report
	}{{adapter.None, adapter.Report{}}, {adapter.Applied, adapter.Report{Attempts: 1}}} {
		w, err := adapter.BeginWrite(ctx, "POST", "shop")
		require.NoError(t, err)
		w.End(tc.effect)
		assert.Equal(t, tc.want, tally.Report())
	}
	for _, n := range []int{2, 4, 3} {
		_ = retry.Do(ctx, retrytest.FailAlways(io.EOF).Op, retry.MustNew(retry.WithMaxAttempts(n)))
	}
	assert.Equal(t, adapter.Report{Attempts: 4}, tally.Report())
	_ = retry.Do(ctx, retrytest.FailAlways(io.EOF).Op, retry.MustNew(retry.WithAtMostOnce()))
	assert.Equal(t, adapter.Report{Attempts: 4, Unknown: true}, tally.Report())
}

func TestHostsThatAreForgottenAreNotListed(t *testing.T) {
	p := retry.MustNew()
	hosts := adapter.NewHosts(p)
	for i := range 20_000 {
		hosts.Get(fmt.Sprint("host-", i))
	}
	runtime.GC()
	listed := maps.Collect(p.Budget().Hosts())
	assert.Contains(t, listed, "host-19999")
	assert.LessOrEqual(t, len(listed), 1+2048)
	runtime.KeepAlive(hosts)
}

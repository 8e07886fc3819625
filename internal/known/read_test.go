package known_test

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/internal/known"
)

var (
	errOpaque  = errors.New("opaque")
	refused    = dial(os.NewSyscallError("connect", syscall.ECONNREFUSED))
	unresolved = dial(&net.DNSError{IsNotFound: true})
)

func dial(err error) error { return &net.OpError{Op: "dial", Err: err} }

type (
	// A cause gives the types below their methods.
	cause struct{ Err error }

	stateError struct {
		cause
		state string
	}
	codeError struct {
		cause
		Code int
	}
	codeMethodError struct {
		cause
		code int
	}
	statusError struct {
		cause
		StatusCode int
	}
	responseError struct {
		cause
		Response *http.Response
	}
	joinError  struct{ errs []error }
	sliceError []error // which is not comparable
	batchError []error // which does not unwrap
	panicError struct{}
)

func (c cause) Error() string           { return "failed" }
func (c cause) Unwrap() error           { return c.Err }
func (e *stateError) SQLState() string  { return e.state }
func (e *codeMethodError) Code() int    { return e.code }
func (e *joinError) Error() string      { return "joined" }
func (e *joinError) Unwrap() []error    { return e.errs }
func (e sliceError) Error() string      { return "joined" }
func (e sliceError) Unwrap() []error    { return e }
func (e batchError) Error() string      { return "some failed" }
func (panicError) Error() string        { panic("Error") }
func (panicError) Unwrap() error        { panic("Unwrap") }
func (panicError) Is(error) bool        { panic("Is") }
func (panicError) Timeout() bool        { panic("Timeout") }
func (panicError) GRPCStatus() struct{} { panic("GRPCStatus") }

func TestWhichErrorDecides(t *testing.T) {
	serialization := &stateError{state: "40001"}
	for name, tc := range map[string]struct {
		err  error
		want known.Class
	}{
		"a code, over text around it":        {fmt.Errorf("sql: load user: %w", serialization), known.Conflict},
		"a dial, over text around it":        {fmt.Errorf("sql: load user: %w", refused), known.Transient},
		"even over a driver's own words":     {fmt.Errorf("sql: Scan error on column index 0: %w", refused), known.Transient},
		"which count where nothing else can": {fmt.Errorf("sql: Scan error on column index 0: %w", errOpaque), known.Permanent},
		"a program's own words never":        {fmt.Errorf("sql: load user: %w", errOpaque), known.Unknown},
		"a status, over a sentinel within":   {&statusError{cause{sql.ErrNoRows}, 503}, known.Transient},
		"the outer of two statuses":          {&statusError{cause{&statusError{StatusCode: 404}}, 502}, known.Transient},
		"a code, over a status around it":    {&statusError{cause{serialization}, 400}, known.Conflict},
		"a cause, over a failed dial":        {unresolved, known.Permanent},

		"a host that refuses, after one with no address":  {errors.Join(unresolved, refused), known.Transient},
		"a host that refuses, before one with no address": {errors.Join(refused, unresolved), known.Transient},
		"the same within a failed connection":             {dial(errors.Join(unresolved, refused, unresolved)), known.Transient},
		"a host that refuses, beside a bad address":       {errors.Join(dial(&net.AddrError{}), refused), known.Transient},
		"no host has an address":                          {errors.Join(unresolved, unresolved), known.Permanent},
		"a host that answered, over one that refuses":     {errors.Join(refused, &stateError{state: "28P01"}), known.Permanent},

		"a batch, by its members":             {batchError{nil, errOpaque, refused}, known.Transient},
		"a batch, by one that can never pass": {batchError{serialization, sql.ErrNoRows, serialization}, known.Permanent},
		"but not by one host of several":      {batchError{unresolved, refused}, known.Transient},

		"an error around a nil pointer": {&statusError{cause{(*stateError)(nil)}, 503}, known.Transient},
		"an error beside a nil pointer": {errors.Join((*stateError)(nil), serialization), known.Conflict},
	} {
		assert.Equal(t, tc.want, known.Recognize(tc.err).Class, name)
	}

	assert.True(t, known.Recognize(errors.Join(unresolved, unresolved)).Unresolved)
	assert.False(t, known.Recognize(errors.Join(unresolved, refused)).Unresolved)
}

func TestSentinelsAreMatchedByIdentity(t *testing.T) {
	for _, err := range []error{io.EOF, io.ErrUnexpectedEOF, sql.ErrNoRows, sql.ErrTxDone, sql.ErrConnDone, fs.ErrPermission, fs.ErrInvalid} {
		assert.NotEqual(t, known.Unknown, known.Recognize(err).Class, err)
		assert.Equal(t, known.Unknown, known.Recognize(errors.New(err.Error())).Class, err)
	}
}

func TestOnlyARefusalIsDefinite(t *testing.T) {
	notFound := &statusError{StatusCode: 404}
	for _, err := range []error{notFound, unresolved, sql.ErrNoRows, &stateError{state: "23505"}} {
		assert.True(t, known.Recognize(err).NoEffect, "%#v", err)
	}
	for _, err := range []error{
		&statusError{StatusCode: 507}, errors.Join(notFound, io.EOF), &statusError{cause{io.ErrUnexpectedEOF}, 400},
		errors.Join(notFound, errOpaque), batchError{notFound}, &statusError{StatusCode: 460},
	} {
		f := known.Recognize(err)
		assert.Equal(t, known.Permanent, f.Class, "%#v", err)
		assert.False(t, f.NoEffect, "%#v", err)
	}
}

func TestAPathWithNoLeafIsNotMarked(t *testing.T) {
	cycle := new(cause)
	cycle.Err = cycle
	marked := &known.Marker{Err: errOpaque, Class: known.Transient, NoEffect: true}
	for _, err := range []error{cycle, sliceError{nil}, (*known.Marker)(nil), sliceError{sliceError{nil}, marked}} {
		_, m := known.Read(err, nil)
		assert.False(t, m.Own || m.NoEffect, "%T", err)
	}
}

// A grower makes random trees of errors, some with cycles.
type grower struct {
	*rand.Rand
	grown []error
	holes []*error // where an error may yet be put, to close a cycle
}

// tree returns a tree whose errors are from nodes, or plain wrappers and joins.
func (g *grower) tree(depth int, nodes func(within error) []error) error {
	if depth == 0 {
		return []error{nil, errOpaque, panicError{}, (*codeError)(nil), (*responseError)(nil), (*known.Marker)(nil)}[g.IntN(6)]
	}
	within, beside := g.tree(depth-1, nodes), g.tree(g.IntN(depth), nodes)
	wrapper, join, op := &cause{within}, &joinError{[]error{within, beside}}, &url.Error{Op: "Get", Err: within}
	choices := append(nodes(within), wrapper, join, sliceError{beside, within}, batchError{within, beside}, &cause{op})
	if within != nil && beside != nil {
		choices = append(choices, fmt.Errorf("%w, and %w", &cause{within}, &cause{beside}))
	}
	err := choices[g.IntN(len(choices))]
	g.grown, g.holes = append(g.grown, err), append(g.holes, &wrapper.Err, &join.errs[g.IntN(2)], &op.Err)
	return err
}

// forest calls check with trees from fixed seeds.
func forest(t *testing.T, nodes func(g *grower, within error) []error, check func(t *testing.T, err error)) {
	for seed := range uint64(1500) {
		g := &grower{Rand: rand.New(rand.NewPCG(seed, 0))}
		err := g.tree(1+g.IntN(6), func(within error) []error { return nodes(g, within) })
		if seed%10 == 0 {
			for range 3 {
				*g.holes[g.IntN(len(g.holes))] = g.grown[g.IntN(len(g.grown))]
			}
		}
		require.NotPanics(t, func() { check(t, err) }, "seed %d", seed)
		require.False(t, t.Failed(), "seed %d", seed)
	}
}

func TestNoTreePanicsOrSpins(t *testing.T) {
	classes := map[known.Class]bool{}
	forest(t, func(g *grower, within error) []error {
		op := &net.OpError{Op: []string{"dial", "read", "remote error", "socks connect"}[g.IntN(4)], Err: within}
		g.holes = append(g.holes, &op.Err)
		return []error{
			op, io.EOF, unresolved, (*net.OpError)(nil), (*stateError)(nil),
			&stateError{cause{within}, []string{"", "4", "40001", "53300"}[g.IntN(4)]},
			&statusError{cause{within}, g.IntN(800) - 100},
			&responseError{cause{within}, nil},
			&responseError{cause{within}, &http.Response{StatusCode: http.StatusTooManyRequests, Header: header("Retry-After: -1"), Request: new(http.Request)}},
			&known.Marker{Err: within, Class: known.Class(g.IntN(6)), Wait: time.Duration(g.Int64N(3) - 1)},
		}
	}, func(t *testing.T, err error) {
		f, m := known.Read(err, nil)
		classes[f.Class] = true
		assert.GreaterOrEqual(t, f.Wait, time.Duration(0))
		assert.Equal(t, !known.Walk(err, false, func(error, bool, bool) bool { return false }), m.Halted, "what was not read is not safe")
		assert.False(t, m.NoEffect || m.Own && m.Class == known.Unknown)
		assert.False(t, f.NoEffect && (f.Class == known.Unknown || m.Halted), "proof needs evidence")
		assert.False(t, m.Proven && !f.NoEffect)
		assert.False(t, known.Recognize(errors.Join(err, errOpaque)).NoEffect, "every branch must be a refusal")
		assert.False(t, known.Is(err, known.ErrOutcomeUnknown))
		assert.Equal(t, f, known.Recognize(&cause{err}), "a wrapper changes nothing")
	})
	assert.Len(t, classes, 5, "the trees are varied")
}

func TestABareCodeIsNeverAStatus(t *testing.T) {
	forest(t, func(g *grower, within error) []error {
		code := 400 + g.IntN(200)
		return []error{&codeError{cause{within}, code}, codeError{cause{within}, code}, &codeMethodError{cause{within}, code}}
	}, func(t *testing.T, err error) {
		assert.Zero(t, known.Recognize(err))
	})
}

// A countingError counts the calls of its methods, and of those within it that they cause.
type countingError struct {
	calls  *int
	within []error
}

func (e *countingError) Unwrap() []error { *e.calls++; return e.within }
func (e *countingError) Is(error) bool   { *e.calls++; return false }
func (e *countingError) Timeout() bool   { *e.calls++; return true }
func (e *countingError) Error() string {
	*e.calls++
	for _, err := range e.within {
		_ = err.Error()
	}
	return "failed"
}

func TestWorkIsLinear(t *testing.T) {
	for _, width := range []int{1, 2, 5000} { // a chain, a tree and a join
		var calls int
		errs := make([]error, 5000)
		for i := len(errs) - 1; i >= 0; i-- {
			errs[i] = &countingError{&calls, errs[min(i*width+1, len(errs)):min(i*width+1+width, len(errs))]}
		}
		f, m := known.Read(errs[0], nil)
		require.Equal(t, known.Transient, f.Class)
		require.False(t, m.Halted)
		assert.LessOrEqual(t, calls, 4*len(errs), "each method of each error once, at width %d", width)
	}
}

package retrygrpc

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// An Option is a setting for [UnaryClientInterceptor] and
// [StreamClientInterceptor].
type Option func(*client) error

// A client is what the calls through one interceptor share.
type client struct {
	targets  *adapter.Hosts[*retry.Policy]
	methods  methods
	redialer redialer
	invalid  error // what is wrong with the options
}

func newClient(p *retry.Policy, opts []Option) *client {
	p, _ = p.With() // gives a nil policy a budget; only an option can be invalid
	c := &client{targets: adapter.NewHosts(p), methods: methods{policy: p, listed: make(map[string]adapter.Safety)}}
	var errs []error
	for i, opt := range opts {
		if opt == nil {
			errs = append(errs, fmt.Errorf("retrygrpc: option %d is nil", i+1))
		} else {
			errs = append(errs, opt(c))
		}
	}
	if err := errors.Join(errs...); err != nil {
		c.invalid = &statusError{retry.Permanent(err), status.New(codes.InvalidArgument, err.Error())}
	}
	return c
}

// describe returns what the loop needs to know about a call, and the policy for it.
func (c *client) describe(cc *grpc.ClientConn, method string, opts []grpc.CallOption) (adapter.Call, *retry.Policy) {
	call := *c.methods.describe(method, opts)
	if cc != nil { // it is nil in a unit test of a chain of interceptors
		call.Host = cc.Target()
	}
	return call, c.targets.Get(call.Host)
}

// UnaryClientInterceptor retries unary calls under p, or under the defaults of
// [retry.New] if p is nil. If an option is invalid, every call fails with an
// error that names it.
//
// The first target that it serves draws on the budget of p, and each further
// one on its own, which [retry.Budget.Hosts] lists. Interceptors after it in the chain run
// once for each attempt. A [grpc.OnFinish] callback runs once for the call.
func UnaryClientInterceptor(p *retry.Policy, opts ...Option) grpc.UnaryClientInterceptor {
	return newClient(p, opts).invoke
}

func (c *client) invoke(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if c.invalid != nil {
		return c.invalid
	}
	call, policy := c.describe(cc, method, opts)
	trace := traces.Get().(*trace)
	opts, callbacks := attemptOptions(opts, trace.opts...)
	err := retry.Run(ctx, call, func(ctx context.Context, a adapter.Attempt) adapter.Outcome {
		ctx = numbered(ctx, a)
		for resent := false; ; resent = true {
			trace.reset()
			err := invoker(ctx, method, req, reply, cc, opts...)
			if err == nil {
				return adapter.Outcome{}
			}
			f := trace.failure(err)
			if again := !resent && (f.turnedAway() || f.unsent && c.redialer.redial(ctx, cc, a)); !again {
				return f.outcome(a.Safety)
			}
		}
	}, policy)

	if err == nil {
		traces.Put(trace) // after a failure, an abandoned attempt may still write to it
	} else {
		err = withStatus(err)
	}
	callbacks.run(err)
	return err
}

// numbered tells the server how many attempts came before a.
func numbered(ctx context.Context, a adapter.Attempt) context.Context {
	if a.Number == 1 {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "grpc-previous-rpc-attempts", strconv.Itoa(a.Number-1))
}

package retrygrpc

import (
	"context"
	"fmt"

	"google.golang.org/grpc"

	"github.com/retry/retry"
)

// An Option is a setting for [UnaryClientInterceptor] and
// [StreamClientInterceptor].
type Option func(*client) error

// A client is what the calls through one interceptor share.
type client struct {
	targets targets
	listed  map[string]bool // by WithIdempotent
}

func newClient(p *retry.Policy, opts []Option) *client {
	c := &client{targets: targets{base: p}, listed: make(map[string]bool)}
	for i, opt := range opts {
		if opt == nil {
			panic(fmt.Errorf("retrygrpc: option %d is nil", i+1))
		}
		if err := opt(c); err != nil {
			panic(err)
		}
	}
	return c
}

// UnaryClientInterceptor retries unary calls under p, or under the defaults of
// [retry.New] if p is nil. It panics on an invalid option.
//
// The first target that it serves draws on the budget of p, and each further
// one on that of a [retry.Policy.Fork]. Interceptors after it in the chain run
// once for each attempt. A [grpc.OnFinish] callback runs once for the call.
func UnaryClientInterceptor(p *retry.Policy, opts ...Option) grpc.UnaryClientInterceptor {
	return newClient(variant(p), opts).invoke
}

func (c *client) invoke(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	probe := probes.Get().(*probe)
	probed, callbacks := probe.attach(opts)
	err := retry.Do(ctx, func(ctx context.Context) error {
		probe.reset()
		err := invoker(ctx, method, req, reply, cc, probed...)
		if err == nil {
			return nil
		}
		return judge(err, probe.evidence(), c.idempotent(method, opts))
	}, c.targets.policy(cc))

	if err == nil {
		probes.Put(probe) // after a failure, an abandoned attempt may still write to it
	} else {
		err = settle(err)
	}
	callbacks.run(err)
	return err
}

// variant is [retry.Policy.With] for options that cannot be invalid. It gives a
// nil policy a budget.
func variant(p *retry.Policy, opts ...retry.Option) *retry.Policy {
	p, err := p.With(opts...)
	if err != nil {
		panic(err)
	}
	return p
}

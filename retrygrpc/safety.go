package retrygrpc

import (
	"fmt"
	"hash/maphash"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// WithIdempotent declares methods safe to repeat, as idempotency_level =
// IDEMPOTENT does in a .proto file. Each is a full name such as
// "/shop.Inventory/SetStock", as in the generated FullMethodName constants, or
// "/shop.Inventory/*" for a whole service.
func WithIdempotent(methods ...string) Option {
	return declare("WithIdempotent", adapter.Idempotent, methods)
}

// WithReadOnly is [WithIdempotent] for methods that change nothing, as
// idempotency_level = NO_SIDE_EFFECTS says. Their failures never match
// [retry.ErrOutcomeUnknown].
func WithReadOnly(methods ...string) Option {
	return declare("WithReadOnly", adapter.ReadOnly, methods)
}

var methodPattern = regexp.MustCompile(`^/[^/*\s]+/([^/*\s]+|\*)$`)

func declare(option string, safety adapter.Safety, methods []string) Option {
	return func(c *client) error {
		for _, method := range methods {
			if !methodPattern.MatchString(method) {
				return fmt.Errorf(`retrygrpc: %s(%q): must be "/package.Service/Method" or "/package.Service/*"`, option, method)
			}
			c.methods.listed[method] = max(c.methods.listed[method], safety)
		}
		return nil
	}
}

// Idempotent declares one call safe to repeat, as when its request carries a key
// by which the server drops duplicates.
func Idempotent() grpc.CallOption { return idempotentCall{} }

type idempotentCall struct{ grpc.EmptyCallOption }

// methods knows how safe each method is to repeat under a policy. Of several
// declarations, the one that promises most counts.
type methods struct {
	policy *retry.Policy
	listed map[string]adapter.Safety
	// A method takes over the slot of its hash. That needs no lock, and bounds the
	// memory of a proxy, whose callers choose the names.
	cache [512]atomic.Pointer[adapter.Call]
}

var seed = maphash.MakeSeed()

// describe returns what the loop needs to know about a call. The result is shared.
func (m *methods) describe(name string, opts []grpc.CallOption) *adapter.Call {
	slot := &m.cache[maphash.String(seed, name)%uint64(len(m.cache))]
	call := slot.Load()
	if call == nil || call.Target != name {
		call = m.newCall(name, m.declared(name))
		slot.Store(call)
	}
	if call.Safety == adapter.Unsafe && slices.Contains(opts, Idempotent()) {
		return m.newCall(name, adapter.Idempotent)
	}
	return call
}

func (m *methods) newCall(name string, declared adapter.Safety) *adapter.Call {
	return &adapter.Call{Verb: "gRPC method", Target: name, Safety: m.policy.Terms(declared).Safety, Leaf: true}
}

func (m *methods) declared(fullName string) adapter.Safety {
	service, name, _ := strings.Cut(strings.TrimPrefix(fullName, "/"), "/")
	return max(m.listed["/"+service+"/"+name], m.listed["/"+service+"/*"], registered(protoreflect.FullName(service+"."+name)))
}

// registered reads the idempotency_level of a method that generated code has
// registered.
func registered(name protoreflect.FullName) adapter.Safety {
	desc, err := protoregistry.GlobalFiles.FindDescriptorByName(name)
	if err != nil {
		return adapter.Unsafe
	}
	switch opts, _ := desc.Options().(*descriptorpb.MethodOptions); opts.GetIdempotencyLevel() {
	case descriptorpb.MethodOptions_NO_SIDE_EFFECTS:
		return adapter.ReadOnly
	case descriptorpb.MethodOptions_IDEMPOTENT:
		return adapter.Idempotent
	}
	return adapter.Unsafe
}

package retrygrpc

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

var methodPattern = regexp.MustCompile(`^/[^/*\s]+/([^/*\s]+|\*)$`)

// WithIdempotent declares methods safe to repeat, beyond those that have an
// idempotency_level. Each is a full name such as "/shop.Inventory/GetItem", as in
// the generated FullMethodName constants, or "/shop.Inventory/*" for a whole
// service.
func WithIdempotent(methods ...string) Option {
	return func(c *client) error {
		for _, method := range methods {
			if !methodPattern.MatchString(method) {
				return fmt.Errorf(`retrygrpc: WithIdempotent(%q): must be "/package.Service/Method" or "/package.Service/*"`, method)
			}
			c.listed[method] = true
		}
		return nil
	}
}

// Idempotent declares one call safe to repeat, as when its request carries a key
// by which the server drops duplicates.
func Idempotent() grpc.CallOption { return idempotentCall{} }

type idempotentCall struct{ grpc.EmptyCallOption }

// idempotent reports whether a call is safe to repeat. Only a call that has
// failed asks, so the answer is not cached.
func (c *client) idempotent(method string, opts []grpc.CallOption) bool {
	service, name, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	return slices.Contains(opts, Idempotent()) ||
		c.listed["/"+service+"/"+name] || c.listed["/"+service+"/*"] ||
		declaredIdempotent(protoreflect.FullName(service+"."+name))
}

// declaredIdempotent reads the idempotency_level of a method that generated code
// has registered.
func declaredIdempotent(method protoreflect.FullName) bool {
	desc, err := protoregistry.GlobalFiles.FindDescriptorByName(method)
	if err != nil {
		return false
	}
	opts, _ := desc.Options().(*descriptorpb.MethodOptions)
	level := opts.GetIdempotencyLevel()
	return level == descriptorpb.MethodOptions_IDEMPOTENT || level == descriptorpb.MethodOptions_NO_SIDE_EFFECTS
}

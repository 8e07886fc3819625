package known

import (
	"fmt"
	"reflect"
)

// maxErrors bounds a walk, and so ends one that has met a cycle.
const maxErrors = 10_000

// Walk visits err and the errors that it wraps, outermost first. visit is handed
// what it returned for the error above, and whether err wraps nothing.
//
// Unlike errors.Is and errors.As, it is safe on any error: it ends on a cycle,
// and passes over an error whose methods panic, as those of a nil pointer do.
// It reports whether it came to the end.
func Walk[S any](err error, top S, visit func(err error, above S, leaf bool) S) (whole bool) {
	return walk(err, top, visit, maxErrors) > 0
}

func walk[S any](err error, above S, visit func(error, S, bool) S, left int) int {
	for err != nil && left > 0 {
		left--
		branches, next := unwrap(err)
		above = safely(visit, err, above, next == nil && len(branches) == 0)
		for i := 0; i < len(branches) && left > 0; i++ {
			left = walk(branches[i], above, visit, left)
		}
		err = next
	}
	return left
}

func unwrap(err error) (branches []error, next error) {
	defer func() { _ = recover() }()
	switch e := err.(type) {
	case interface{ WrappedErrors() []error }: // hashicorp's multierror, whose Unwrap hides its members
		return e.WrappedErrors(), nil
	case interface{ Unwrap() error }:
		return nil, e.Unwrap()
	case interface{ Unwrap() []error }:
		return e.Unwrap(), nil
	case interface{ OrigErrs() []error }: // the first AWS SDK
		return e.OrigErrs(), nil
	case awsV1:
		return nil, e.OrigErr()
	}
	if isBatch(err) {
		return members(err), nil
	}
	return nil, nil
}

func members(batch error) (errs []error) {
	for item := range get(batch).items() {
		errs = append(errs, to[error](item))
	}
	return errs
}

// isBatch reports whether err is a bare slice of errors, as clients return for
// the items of a batch that failed.
func isBatch(err error) bool {
	switch err.(type) {
	case interface{ Unwrap() error }, interface{ Unwrap() []error }:
		return false
	}
	t := reflect.TypeOf(err)
	return t.Kind() == reflect.Slice && t.Elem().Implements(reflect.TypeFor[error]())
}

func safely[S any](visit func(error, S, bool) S, err error, above S, leaf bool) (s S) {
	s = above
	defer func() { _ = recover() }()
	return visit(err, above, leaf)
}

// Any reports whether match holds for err or an error that it wraps.
func Any(err error, match func(error) bool) (found bool) {
	Walk(err, false, func(err error, _, _ bool) bool {
		found = found || match(err)
		return found
	})
	return found
}

// Is is errors.Is, by way of [Walk].
func Is(err, target error) bool {
	return Any(err, func(err error) bool { return is(err, target) })
}

func is(err, target error) bool {
	e, ok := err.(interface{ Is(error) bool })
	return err == target || ok && e.Is(target)
}

// IsTimeout reports whether err or an error that it wraps says that it is a timeout.
func IsTimeout(err error) bool {
	return Any(err, func(err error) bool {
		e, ok := err.(timeouter)
		return ok && e.Timeout()
	})
}

// Text returns err.Error(), or the type of err if that panics.
func Text(err error) (text string) {
	defer func() {
		if recover() != nil {
			text = fmt.Sprintf("%T", err)
		}
	}()
	return err.Error()
}

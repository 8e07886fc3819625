// Package options applies functional options.
package options

import (
	"errors"
	"fmt"
)

// Apply applies every option to target and joins their errors. A nil option is
// reported by label and position, as in "retry: option 2 is nil".
func Apply[T any, O ~func(*T) error](label string, target *T, opts []O) error {
	var errs []error
	for i, opt := range opts {
		if opt == nil {
			errs = append(errs, fmt.Errorf("%s %d is nil", label, i+1))
		} else if err := opt(target); err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

package main

import (
	"fmt"
	"testing"

	"github.com/retry/retry/retrysim"
)

func main() {
	retrysim.Main(func(t *testing.T) error {
		if r := retrysim.Run(t, retrysim.Named("layers"), retrysim.Policy(nil)); r.Attempts != 3 {
			return fmt.Errorf("three layers made %d attempts", r.Attempts)
		}
		return nil
	})
}

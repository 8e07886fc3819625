// Package bench measures this library beside its peers. Nothing imports it.
package bench

//go:build !race

package retryhttp_test

const raceDetector = false

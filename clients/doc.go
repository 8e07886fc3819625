// Package clients tests the default classifier and retryhttp with real SDKs and
// drivers, against servers on loopback, and compares the classifier with their own
// tests of what to retry. It is outside the workspace, so that only those who run
// it download them:
//
//	GOWORK=off go -C clients test ./...
package clients

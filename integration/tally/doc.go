// Package tally tests the rule on writes over real sockets, against servers that
// keep the count. It has no code to import.
//
// Many callers share one transport or connection: HTTP/1.1, HTTP/2 and gRPC,
// directly and behind nginx, over bases that are bare, wrapped or deaf to httptrace.
// Meanwhile streams are reset, connections are sent GOAWAY or closed, dials fail,
// neighbours are cancelled and deadlines fall at any point. For each call, the
// server's count must agree with what the caller was told:
//
//   - A write that is unsafe to repeat was applied at most once.
//   - After a success or ErrPartlyDone, it was applied.
//   - After HadNoEffect, it was not.
//   - If it was applied and the call failed, the error matches ErrOutcomeUnknown.
//
// The seed decides each call and what the server does with it, though not the
// timing. For a long run:
//
//	go test ./tally -v -writes 1000000 -seed 2 -timeout 1h
package tally

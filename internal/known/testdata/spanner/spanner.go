// Package spanner has the names and methods of the errors of
// cloud.google.com/go/spanner, which is too large to build for a test.
package spanner

// Error has a gRPC code.
type Error struct{ Code uint32 }

// TransactionOutcomeUnknownError is for a COMMIT that got no answer.
type TransactionOutcomeUnknownError struct{}

// A Status is like gRPC's.
type Status struct{ code uint32 }

func (*Error) Error() string                          { return "spanner" }
func (e *Error) GRPCStatus() Status                   { return Status{e.Code} }
func (*TransactionOutcomeUnknownError) Error() string { return "transaction outcome unknown" }
func (s Status) Code() uint32                         { return s.code }
func (Status) Message() string                        { return "" }
func (Status) Details() []any                         { return nil }

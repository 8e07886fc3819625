#!/usr/bin/env bash
# Tests every module of the workspace, and says which real servers were missing.
# Any arguments are flags for go test.
cd "$(dirname "$0")/.." || exit
go test "$@" work
status=$?
go run ./integration/internal/skipped
exit $status

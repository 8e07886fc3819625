package known_test

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/internal/known"
)

// MySQLError is known by its name and its field, as the driver's type is.
type MySQLError struct {
	Number   uint16
	SQLState [5]byte
	Message  string
}

func mysqlError(number uint16, state, message string) error {
	return MySQLError{number, [5]byte([]byte(state)), message}
}

func (e MySQLError) Error() string { return fmt.Sprint("Error ", e.Number) }

// The integration module has the errors that a real server can be made to give.
func TestRecognize(t *testing.T) {
	noTLS := errors.New("pq: SSL is not enabled on the server")
	for _, tc := range []struct {
		err   error
		class known.Class
		sign  known.Sign
	}{
		{sql.ErrTxDone, known.Permanent, known.Ended},
		{driver.ErrBadConn, known.Transient, known.Disconnected},
		{errors.Join(io.EOF, MySQLError{Number: 1213}), known.Conflict, known.RolledBack},
		{noTLS, known.Permanent, known.NoSign},
		{errors.Join(noTLS, io.EOF), known.Transient, known.Broken},
	} {
		fact := known.Recognize(fmt.Errorf("save: %w", tc.err))
		assert.Equal(t, tc.class, fact.Class, "%v", tc.err)
		assert.Equal(t, tc.sign, fact.Sign, "%v", tc.err)
	}
}

func TestUnrecognisedErrorAllocatesNothing(t *testing.T) {
	err := errors.New("flaky")
	assert.Zero(t, known.Recognize(err))
	assert.Zero(t, testing.AllocsPerRun(100, func() { known.Recognize(err) }))
}

func TestCommonWordsDecideNothing(t *testing.T) {
	drivers := []string{"invalid connection", "conn closed", "tx is closed", "closed pool", "read only connection", "primary key required"}
	for _, text := range append(drivers, "Forbidden", "Unauthorized", "client closed", "client is disconnected", "this user requires a visa") {
		err := fmt.Errorf("load: %w", errors.New(text))
		assert.Zero(t, known.Recognize(err), text)
		assert.Equal(t, slices.Contains(drivers, text), known.RecognizeSQL(err).Class != known.Unknown, text)
	}
}

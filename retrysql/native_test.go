package retrysql_test

import (
	"context"
	"database/sql"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysql"
)

func TestInNativeTx(t *testing.T) {
	f := faults{"begin": {errRefused}, "exec": {errConflict}, "commit": {errConflict, io.EOF}}
	virtual(t, "follows the same rules", f, func(t *testing.T, _ *sql.DB, log *fake) {
		err := retrysql.InNativeTx(t.Context(), native{log}, struct{}{}, func(_ context.Context, tx nativeTx) error { return tx.fake.step("exec") }, nil)
		require.ErrorIs(t, err, retry.ErrOutcomeUnknown)
		assert.Equal(t, "begin begin exec rollback begin exec commit begin exec commit", log.String())
	})
}

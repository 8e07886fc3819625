package retrysql

import (
	"database/sql"
	"database/sql/driver"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/sql/statement"
	"github.com/retry/retry/internal/sql/wrapper"
)

// NewPolicy is [retry.New] with limits that suit a database: 20 attempts, none
// begun later than 30 s into the call. Make one policy for each database and
// share it, so that its calls have a budget in common and know how many rivals
// they have in a conflict.
//
// The two limits apply only if opts set none: with [retry.WithMaxElapsed] alone
// time is the only cap, with [retry.WithMaxAttempts] alone the count is, and a
// schedule from [retry.FromBackOff] says itself when to stop.
func NewPolicy(opts ...retry.Option) (*retry.Policy, error) {
	return statement.Defaults.Fork().With(opts...)
}

// PolicyOf returns the policy of a database from [Open], which is the one that was
// made for it if it was given none. Its [retry.Policy.Budget] shows an outage and the
// calls that are held. For any other database it returns nil: see [ConnectorPolicy].
func PolicyOf(db *sql.DB) *retry.Policy {
	if db == nil {
		return nil
	}
	return memoOf(db).policy.Load()
}

// ConnectorPolicy is [PolicyOf] for a connector from [NewConnector].
func ConnectorPolicy(c driver.Connector) *retry.Policy {
	if own, ok := c.(*wrapper.Connector); ok {
		return own.Sender.Policy
	}
	return nil
}

package clients

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"testing"

	chproto "github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2/lib/proto"
	mssql "github.com/microsoft/go-mssqldb"
	"github.com/ncruces/go-sqlite3"
	_ "github.com/ncruces/go-sqlite3/driver"
	"github.com/sijms/go-ora/v2/network"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun/driver/pgdriver"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
	gormtests "gorm.io/gorm/utils/tests"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/retrysql"
	"github.com/retry/retry/retrytest"
)

func openSQLite(t testing.TB) *sql.DB {
	db, err := sql.Open("sqlite3", "file:"+filepath.Join(t.TempDir(), "db")+"?_pragma=busy_timeout(0)")
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	require.NoError(t, errorOf(db.Exec("CREATE TABLE users (id INTEGER PRIMARY KEY); INSERT INTO users VALUES (1)")))
	return db
}

func TestGORM(t *testing.T) {
	type User struct{ ID int }
	db, err := gorm.Open(gormtests.DummyDialector{}, &gorm.Config{ConnPool: openSQLite(t), Logger: logger.Discard})
	require.NoError(t, err)
	policy, err := retrysql.NewPolicy()
	require.NoError(t, err)

	calls := 0
	err = retry.Do(retrytest.Context(t), func(ctx context.Context) error {
		calls++
		return db.WithContext(ctx).First(new(User), 2).Error
	}, policy)
	require.ErrorIs(t, err, gorm.ErrRecordNotFound)
	assert.Equal(t, 1, calls)

	assertClass(t, permanent, db.Delete(new(User)).Error)
	assertClass(t, permanent, db.Create(&User{ID: 1}).Error)
	assertClass(t, permanent, gorm.ErrDuplicatedKey)
	assertClass(t, permanent, gorm.ErrInvalidValue)
	for _, err := range []error{
		gorm.ErrForeignKeyViolated, gorm.ErrCheckConstraintViolated, gorm.ErrPrimaryKeyRequired,
		gorm.ErrModelValueRequired, gorm.ErrUnsupportedRelation, gorm.ErrEmptySlice,
	} {
		assertClass(t, unrecognised, err)
		assert.Equal(t, permanent, known.RecognizeSQL(err).Class, err)
	}
}

func TestNcrucesSQLite(t *testing.T) {
	db := openSQLite(t)
	assertClass(t, permanent, errorOf(db.Exec("INSERT INTO users VALUES (1)")))
	for _, into := range [][]any{{new(int)}, {}} {
		err := db.QueryRow("INSERT INTO users DEFAULT VALUES RETURNING 'text'").Scan(into...)
		assertClass(t, permanent, err)
		assert.True(t, inDoubt(t, err), "the row is there")
	}

	tx, err := db.Begin()
	require.NoError(t, err)
	require.NoError(t, errorOf(tx.Exec("INSERT INTO users VALUES (20)")))
	assertClass(t, conflict, errorOf(db.Exec("INSERT INTO users VALUES (30)")))
	require.NoError(t, tx.Rollback())

	assertClass(t, conflict, sqlite3.BUSY)
	assertClass(t, conflict, sqlite3.BUSY_TIMEOUT)
	assertClass(t, permanent, sqlite3.CONSTRAINT_UNIQUE)
}

func TestSQLServer(t *testing.T) {
	for want, errs := range map[retry.Class][]mssql.Error{
		conflict:     {{Number: 1205, Class: 13}, {Number: 3960, Class: 16}},
		throttled:    {{Number: 10928, Class: 20}, {Number: 40501, Class: 20}},
		transient:    {{Number: 40613, Class: 17}, {Number: 596, Class: 21}},
		permanent:    {{Number: 2627, Class: 14}, {Number: 102, Class: 15}, {Number: 3906, Class: 16}},
		unrecognised: {{Number: 9002, Class: 17}},
	} {
		for _, err := range errs {
			assert.Equal(t, err.Number == 40501, assertClass(t, want, err) > 0)
			assert.Equal(t, want != permanent, inDoubt(t, err), err.Number)
		}
	}
	deadlock, noTransaction := mssql.Error{Number: 1205, Class: 13}, mssql.Error{Number: 3903, Class: 16}
	noTransaction.All = []mssql.Error{deadlock, noTransaction}
	assertClass(t, conflict, noTransaction)
	assertClass(t, transient, mssql.StreamError{InnerError: errors.New("bad token")})
	assertClass(t, transient, mssql.RetryableError{})
}

func TestBun(t *testing.T) {
	assertClass(t, conflict, pgdriver.NewError(map[byte]string{'C': "40001"}))
	assertClass(t, permanent, pgdriver.NewError(map[byte]string{'C': "23505"}))
}

func TestGoOra(t *testing.T) {
	for code := range 65536 {
		if err := network.NewOracleError(code); err.Bad() {
			assertClass(t, transient, err)
			assert.Equal(t, code == 12528, retry.HadNoEffect(err), "%d: only the listener's refusal is proof", code)
		}
	}
	assertClass(t, conflict, network.NewOracleError(60))
	assertClass(t, permanent, network.NewOracleError(1))
	assertClass(t, unrecognised, network.NewOracleError(600))
}

func TestClickHouse(t *testing.T) {
	for code, want := range map[chproto.Error]retry.Class{
		chproto.ErrSyntaxError: permanent, chproto.ErrTooManySimultaneousQueries: throttled, chproto.ErrTooManyParts: throttled,
		chproto.ErrCannotParseText: permanent, chproto.ErrUnknownStatusOfInsert: transient, chproto.ErrKeeperException: transient,
		chproto.ErrTableIsReadOnly: transient, chproto.ErrLogicalError: unrecognised,
	} {
		err := &proto.Exception{Code: int32(code)}
		assertClass(t, want, err)
		assert.Equal(t, code == chproto.ErrSyntaxError || code == chproto.ErrTooManySimultaneousQueries, retry.HadNoEffect(err), code)

		err.Message = "Received from shard-2:9000."
		assert.False(t, retry.HadNoEffect(err), code)
	}
}

package retrysql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"sync"
)

// The integration module runs real drivers against real servers. This driver is
// for virtual time, and for the errors of servers that cannot run there.

type stateError string

func (e stateError) Error() string    { return "SQLSTATE " + string(e) }
func (e stateError) SQLState() string { return string(e) }

// A fake is a database whose steps ("begin", "exec", "commit" and "rollback")
// fail with their errors in turn, and then succeed.
type fake struct {
	mu     sync.Mutex
	faults faults
	steps  []string
}

type faults map[string][]error

func open(f faults) (*sql.DB, *fake) {
	d := &fake{faults: f}
	return sql.OpenDB(d), d
}

func (f *fake) step(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.steps = append(f.steps, name)
	errs := f.faults[name]
	if len(errs) == 0 {
		return nil
	}
	f.faults[name] = errs[1:]
	return errs[0]
}

func (f *fake) String() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.steps, " ")
}

func (f *fake) Connect(context.Context) (driver.Conn, error) { return f, nil }
func (f *fake) Driver() driver.Driver                        { return nil }
func (f *fake) Prepare(string) (driver.Stmt, error)          { return nil, errors.ErrUnsupported }
func (f *fake) Close() error                                 { return nil }
func (f *fake) Begin() (driver.Tx, error)                    { return f, f.step("begin") }
func (f *fake) Commit() error                                { return f.step("commit") }
func (f *fake) Rollback() error                              { return f.step("rollback") }

func (f *fake) BeginTx(context.Context, driver.TxOptions) (driver.Tx, error) { return f.Begin() }

func (f *fake) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	return driver.RowsAffected(1), f.step("exec")
}

// A native is a fake with the methods of a pgx pool.
type (
	native   struct{ fake *fake }
	nativeTx struct{ fake *fake }
)

func (n native) BeginTx(context.Context, struct{}) (nativeTx, error) {
	return nativeTx(n), n.fake.step("begin")
}
func (tx nativeTx) Commit(context.Context) error   { return tx.fake.Commit() }
func (tx nativeTx) Rollback(context.Context) error { return tx.fake.Rollback() }

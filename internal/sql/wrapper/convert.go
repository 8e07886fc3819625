package wrapper

import (
	"database/sql/driver"
	"fmt"

	"github.com/retry/retry"
)

// convert does for each attempt what database/sql does once: it has the driver
// check and convert the arguments. A driver may keep what it learns from them on
// the connection, so a new session must see them too. They are appended to
// converted, which is empty. stmt may be nil.
func convert(converted, args []driver.NamedValue, conn driver.Conn, stmt driver.Stmt) ([]driver.NamedValue, error) {
	checker, ok := stmt.(driver.NamedValueChecker)
	if !ok {
		checker, _ = conn.(driver.NamedValueChecker)
	}
	for _, arg := range args {
		n := len(converted)
		arg.Ordinal = n + 1
		converted = append(converted, arg)
		switch err := convertOne(&converted[n], checker, stmt); {
		case err == driver.ErrRemoveArgument:
			converted = converted[:n]
		case err != nil && arg.Name != "":
			return nil, retry.Permanent(fmt.Errorf("sql: converting argument with name %q type: %w", arg.Name, err))
		case err != nil:
			return nil, retry.Permanent(fmt.Errorf("sql: converting argument $%d type: %w", arg.Ordinal, err))
		}
	}
	if stmt != nil && stmt.NumInput() >= 0 && stmt.NumInput() != len(converted) {
		return nil, retry.Permanent(fmt.Errorf("sql: expected %d arguments, got %d", stmt.NumInput(), len(converted)))
	}
	return converted, nil
}

func convertOne(arg *driver.NamedValue, checker driver.NamedValueChecker, stmt driver.Stmt) (err error) {
	if checker != nil {
		if err = checker.CheckNamedValue(arg); err != driver.ErrSkip {
			return err
		}
	}
	columns, ok := stmt.(driver.ColumnConverter) //nolint:staticcheck // deprecated, and still in use
	if !ok || implements[driver.Valuer](arg.Value) {
		if arg.Value, err = driver.DefaultParameterConverter.ConvertValue(arg.Value); !ok || err != nil {
			return err
		}
	}
	if n := stmt.NumInput(); n >= 0 && arg.Ordinal > n {
		return nil // one too many, which convert reports
	}
	arg.Value, err = columns.ColumnConverter(arg.Ordinal - 1).ConvertValue(arg.Value)
	return err
}

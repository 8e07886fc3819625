package known

import "fmt"

// A Class says whether and how an error is retried. Users know it as retry.Class.
type Class uint8

// The classes.
const (
	Unknown Class = iota
	Permanent
	Transient
	Throttled
	Conflict
	Pending
)

var classNames = [...]string{"unknown", "permanent", "transient", "throttled", "conflict", "pending"}

// String returns the name of c in lower case, such as "transient".
func (c Class) String() string {
	if int(c) < len(classNames) {
		return classNames[c]
	}
	return fmt.Sprintf("Class(%d)", uint8(c))
}

// IsAnswer reports whether an error of class c shows that the dependency works.
func IsAnswer(c Class) bool { return c == Permanent || c == Conflict || c == Pending }

// caution orders the classes by how little they let a call be retried.
var caution = [...]int{Pending: 1, Conflict: 2, Transient: 3, Throttled: 4, Permanent: 5}

func moreCautious(a, b Fact) Fact {
	if caution[b.Class] > caution[a.Class] {
		return b
	}
	return a
}

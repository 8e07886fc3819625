package known

import (
	"iter"
	"reflect"
)

// A value is an exported part of another module's error. If there is no such
// part, or a pointer on the way is nil, it is empty: a client that has changed its
// errors is then unrecognised, and no worse.
type value struct{ v reflect.Value }

// get returns the named field of x, or a field within that, and so on.
func get(x any, names ...string) value { return value{reflect.ValueOf(x)}.get(names...) }

func (v value) get(names ...string) value {
	for _, name := range names {
		parent := reflect.Indirect(v.v)
		if parent.Kind() != reflect.Struct {
			return value{}
		}
		f, ok := parent.Type().FieldByName(name)
		if !ok || !f.IsExported() {
			return value{}
		}
		v.v, _ = parent.FieldByIndexErr(f.Index)
	}
	return v
}

// call returns the first result of a method from MethodByName. Give that a
// constant: a variable would make the linker keep every method in the program.
func call(method reflect.Value) value {
	if !returns[any](method) {
		return value{}
	}
	return value{method.Call(nil)[0]}
}

// returns reports whether there is such a method, which takes nothing and gives a T.
func returns[T any](method reflect.Value) bool {
	if !method.IsValid() {
		return false
	}
	t := method.Type()
	return t.NumIn() == 0 && t.NumOut() > 0 && t.Out(0).AssignableTo(reflect.TypeFor[T]())
}

func (v value) int() int64 {
	switch n := reflect.Indirect(v.v); {
	case n.CanInt():
		return n.Int()
	case n.CanUint():
		return int64(n.Uint())
	}
	return 0
}

func (v value) string() string {
	if s := reflect.Indirect(v.v); s.Kind() == reflect.String {
		return s.String()
	}
	return ""
}

// items yields the elements of a slice or a map.
func (v value) items() iter.Seq[value] {
	return func(yield func(value) bool) {
		if kind := v.v.Kind(); kind == reflect.Slice || kind == reflect.Map {
			for _, item := range v.v.Seq2() {
				if !yield(value{item}) {
					return
				}
			}
		}
	}
}

// to returns v as a T, or the zero T if it cannot be one.
func to[T any](v value) (t T) {
	if want := reflect.TypeFor[T](); v.v.IsValid() && v.v.CanConvert(want) {
		t, _ = v.v.Convert(want).Interface().(T)
	}
	return t
}

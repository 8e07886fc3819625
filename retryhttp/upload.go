package retryhttp

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"reflect"
	"strings"
	"sync"
)

var errBodySpent = errors.New("the request body has been read, and has neither Seek nor GetBody")

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

func closeBody(req *http.Request) {
	if req.Body != nil {
		req.Body.Close()
	}
}

// An upload lends a request body that has no GetBody to one attempt after
// another, for as long as it is unread or can be rewound. It closes the body
// once, when no attempt can need it any more.
type upload struct {
	body   io.ReadCloser
	rewind func() error // nil for a stream
	close  func() error
	turn   chan struct{} // held during a read, which may outlast its attempt

	mu       sync.Mutex
	borrower *loan // nil once that has been closed
	read     bool
	finished bool // there will be no further attempt
}

func newUpload(body io.ReadCloser) *upload {
	return &upload{body: body, rewind: rewinder(body), close: sync.OnceValue(body.Close), turn: make(chan struct{}, 1)}
}

// The types that io.NopCloser returns, with which http.NewRequest hides a Seek.
var nopClosers = [...]reflect.Type{reflect.TypeOf(io.NopCloser(nil)), reflect.TypeOf(io.NopCloser(new(strings.Reader)))}

// rewinder returns the function that takes body back to where it is now, or nil.
func rewinder(body io.ReadCloser) func() error {
	var r any = body
	if v := reflect.ValueOf(body); v.Type() == nopClosers[0] || v.Type() == nopClosers[1] {
		r = v.Field(0).Interface() //nolint:forbidigo // the embedded Reader, which is exported
	}
	seeker, ok := r.(io.Seeker)
	if !ok {
		return nil
	}
	// Some systems let a pipe or a terminal seek, to no effect.
	if f, ok := r.(fs.File); ok {
		if info, err := f.Stat(); err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice|fs.ModeSocket) != 0 {
			return nil
		}
	}
	start, err := seeker.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	return func() error {
		_, err := seeker.Seek(start, io.SeekStart)
		return err
	}
}

// spent reports whether the body cannot be lent again. u may be nil.
func (u *upload) spent() bool {
	if u == nil {
		return false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.read && u.rewind == nil
}

// lend returns the body at its start, and takes it away from the last borrower.
func (u *upload) lend(ctx context.Context) (io.ReadCloser, error) {
	l := &loan{u}
	u.mu.Lock()
	read := u.read
	if read && u.rewind == nil {
		u.mu.Unlock()
		return nil, errBodySpent
	}
	u.borrower = l
	u.mu.Unlock()
	if !read {
		return l, nil
	}

	var err error
	select {
	case u.turn <- struct{}{}:
		err = u.rewind()
		<-u.turn
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// finish says that there will be no further attempt.
func (u *upload) finish() {
	_ = u.update(func() { u.finished = true })
}

// update makes a change under the lock, and closes the body if that leaves no use for it.
func (u *upload) update(change func()) error {
	u.mu.Lock()
	change()
	done := u.borrower == nil && (u.finished || u.read && u.rewind == nil)
	u.mu.Unlock()
	if done {
		return u.close()
	}
	return nil
}

// A loan is the body as one attempt sees it.
type loan struct{ u *upload }

func (l *loan) Read(p []byte) (int, error) {
	u := l.u
	u.turn <- struct{}{}
	defer func() { <-u.turn }()
	u.mu.Lock()
	valid := u.borrower == l
	u.read = u.read || valid
	u.mu.Unlock()
	if !valid {
		return 0, http.ErrBodyReadAfterClose
	}
	return u.body.Read(p)
}

func (l *loan) Close() error {
	return l.u.update(func() {
		if l.u.borrower == l {
			l.u.borrower = nil
		}
	})
}

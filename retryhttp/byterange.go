package retryhttp

import (
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
)

// unknownSize stands for a size or position that the server has not given.
const unknownSize = -1

// A byteRange is the part of a resource from start up to, and not including, end.
type byteRange struct {
	start, end int64
	size       int64 // of the whole resource
}

// parseContentRange reads the Content-Range of a 206, such as "bytes 0-499/1234"
// or "bytes 0-499/*" (RFC 9110, section 14.4).
func parseContentRange(value string) (r byteRange, ok bool) {
	unit, rest, _ := strings.Cut(value, " ")
	positions, size, _ := strings.Cut(rest, "/")
	first, last, _ := strings.Cut(positions, "-")
	r = byteRange{start: parsePosition(first), end: parsePosition(last) + 1, size: parsePosition(size)}
	fits := size == "*" || r.end <= r.size
	return r, strings.ToLower(unit) == "bytes" && 0 <= r.start && r.start < r.end && fits
}

// parsePosition returns a decimal number that has a successor, or unknownSize.
func parsePosition(s string) int64 {
	n, err := strconv.ParseUint(s, 10, 63)
	if err != nil || n == math.MaxInt64 {
		return unknownSize
	}
	return int64(n)
}

var errBeyondRange = errors.New("the server sent more than the range that it named")

// An exactBody fails unless its body is as long as expected. net/http checks
// that only against a Content-Length.
type exactBody struct {
	io.ReadCloser
	left int64
}

func (b *exactBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(int64(len(p)), b.left)])
	switch b.left -= int64(n); {
	case b.left > 0 && err == io.EOF:
		return n, io.ErrUnexpectedEOF
	case b.left > 0 || err != nil:
		return n, err
	}
	// The last bytes wait for the end, in case the caller reads no further.
	if more, _ := io.ReadFull(b.ReadCloser, make([]byte, 1)); more > 0 {
		return 0, errBeyondRange
	}
	return n, io.EOF
}

package retryhttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// Why the answer to a resume was of no use.
var (
	errChanged    = errors.New("the resource has changed")
	errNoRange    = errors.New("the server did not send a range")
	errWrongRange = errors.New("the server sent another range than the one asked for")
)

// A validator is the header that names one version of a resource, byte for byte.
type validator struct{ name, value string }

// strongValidator returns the validator of a response, if it has one that
// If-Range allows (RFC 9110, sections 8.8.2.2 and 13.1.5).
func strongValidator(h http.Header) (v validator, ok bool) {
	if tags := h["Etag"]; len(tags) > 0 {
		tag := tags[0]
		return validator{"Etag", tag}, len(tags) == 1 && len(tag) > 2 && tag[0] == '"' && tag[len(tag)-1] == '"'
	}
	if len(h["Last-Modified"]) != 1 {
		return v, false
	}
	// A resource can change twice within a second, so its date must be well past.
	v = validator{"Last-Modified", h.Get("Last-Modified")}
	modified, err := http.ParseTime(v.value)
	if err != nil {
		return v, false
	}
	now, err := http.ParseTime(h.Get("Date"))
	return v, err == nil && now.Sub(modified) >= time.Minute
}

// A download is the body of a response to a GET. If it breaks, it asks for the
// rest of the same version.
type download struct {
	t         *transport
	req       *http.Request // the caller's
	validator validator
	encoding  string
	patience  time.Duration // how long a read may stall; 0 for no limit
	left      byteRange     // what the caller has yet to read
	err       error         // that ended it

	mu     sync.Mutex // Close may be called during Read
	body   io.ReadCloser
	cancel context.CancelFunc // of the latest resume
	closed bool
}

// makeResumable lets the body of resp resume, or else say why it does not.
func (p *plan) makeResumable(resp *http.Response) {
	if obstacle := p.obstacleToResume(resp); obstacle != "" {
		onBreak(resp, func(err error) error {
			if classOf(err) != retry.ClassTransient {
				return err
			}
			return fmt.Errorf("retryhttp: the response body broke, and cannot be resumed since %s: %w", obstacle, err)
		})
		return
	}
	d := &download{
		t: p.t, req: p.caller, encoding: resp.Header.Get("Content-Encoding"), cancel: func() {},
		left: byteRange{end: unknownSize, size: unknownSize},
	}
	d.validator, _ = strongValidator(resp.Header)
	if resp.StatusCode != http.StatusOK {
		d.left, _ = rangeOf(resp)
	} else if resp.ContentLength > 0 {
		d.left.end, d.left.size = resp.ContentLength, resp.ContentLength
	}
	// A stall may pass, so it is cut short only where a resume is known to work.
	if resp.StatusCode != http.StatusOK || resp.Header.Get("Accept-Ranges") == "bytes" {
		d.patience = p.policy.Terms(p.call.Safety).Timeout
	}
	d.body, resp.Body = endOnStall(resp, d.patience), d
}

// obstacleToResume returns what rules one out after the first response, or "".
func (p *plan) obstacleToResume(resp *http.Response) string {
	_, strong := strongValidator(resp.Header)
	_, ranged := rangeOf(resp)
	switch {
	case p.overrides.noRetries:
		return "the request allows no retries"
	case hasBody(p.req):
		return "the request has a body"
	case !strong:
		return "it has neither a strong ETag nor a Last-Modified that is a minute old"
	case resp.Header.Get("Accept-Ranges") == "none":
		return "the server accepts no ranges"
	case len(resp.Trailer) > 0:
		return "it declares trailers"
	case resp.StatusCode != http.StatusOK && !ranged:
		return "it is neither the whole resource nor one range of it"
	case resp.Uncompressed, !sized(resp, resp.Header.Get("Content-Encoding")):
		return "it was compressed on the way, which Accept-Encoding: identity prevents"
	}
	return ""
}

// sized reports whether the sizes in resp can show that it holds the bytes that
// its validator names. A server that compresses on the fly often leaves the
// validator and the ranges of the plain resource on other bytes.
func sized(resp *http.Response, encoding string) bool {
	r, ranged := rangeOf(resp)
	return encoding == "" || resp.ContentLength > 0 && (!ranged || r.size != unknownSize)
}

// rangeOf returns the one range that resp holds.
func rangeOf(resp *http.Response) (byteRange, bool) {
	values := resp.Header["Content-Range"]
	if resp.StatusCode != http.StatusPartialContent || len(values) != 1 {
		return byteRange{}, false
	}
	r, ok := parseContentRange(values[0])
	return r, ok && (resp.ContentLength <= 0 || resp.ContentLength == r.end-r.start)
}

func (d *download) Read(p []byte) (n int, err error) {
	for d.err == nil {
		n, err = d.body.Read(p)
		if d.left.start += int64(n); err != nil {
			d.err = d.mend(err)
		}
		if n > 0 || err == nil {
			break
		}
	}
	return n, d.err
}

// mend returns what the end of the present body means for the caller, or nil
// once there is another to go on with.
func (d *download) mend(err error) error {
	switch {
	case err == io.EOF && d.left.start >= d.left.end:
		return io.EOF
	case err == io.EOF: // the server sent less than all the rest
		err = io.ErrUnexpectedEOF
	case classOf(err) != retry.ClassTransient:
		return err
	case d.left.start == d.left.end:
		return io.EOF
	}

	ctx, cancel := context.WithCancel(d.req.Context())
	broken, cancelBroken := d.body, d.cancel
	if !d.adopt(http.NoBody, cancel) {
		return err
	}
	cancelBroken()
	if broken.Close(); ctx.Err() != nil {
		return err
	}
	body, err := d.resume(ctx, fmt.Errorf("retryhttp: the response body broke at byte %d: %w", d.left.start, err))
	if err == nil && !d.adopt(body, cancel) {
		return http.ErrBodyReadAfterClose
	}
	return err
}

// adopt gives Close a new body to close and a resume to cancel. If Close has been
// called already, it does both itself and returns false.
func (d *download) adopt(body io.ReadCloser, cancel context.CancelFunc) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		cancel()
		body.Close()
		return false
	}
	d.body, d.cancel = body, cancel
	return true
}

func (d *download) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil
	}
	d.closed = true
	d.cancel()
	return d.body.Close()
}

// resume returns a body that goes on where the last one broke, and has at least
// one byte unless none is left.
//
// To the policy it is a call whose first attempt ended in cut. So the limits, the
// schedule, the budget and the observers all apply, and begin again at each cut.
func (d *download) resume(ctx context.Context, cut error) (io.ReadCloser, error) {
	x := &exchange{plan: plan{resumes: true}}
	if err := x.draw(d.t, d.request(ctx)); err != nil {
		return nil, err
	}

	var resp *http.Response
	var body io.ReadCloser
	err := retry.Run(ctx, x.call, func(ctx context.Context, a adapter.Attempt) (o adapter.Outcome) {
		if a.Number == 1 {
			return adapter.Outcome{Err: cut}
		}
		discard(ctx, resp)
		if resp, o = x.attempt(ctx, a); resp == nil || o.Err != nil && !d.complete(resp) {
			return o
		}
		resp.Body = endOnStall(resp, d.patience)
		if body, o.Err = d.join(resp); o.Err == nil {
			return adapter.Outcome{}
		}
		// The server is well, and an enclosing call may start over.
		return adapter.Outcome{Err: o.Err, Default: retry.ClassConflict, Final: true}
	}, x.policy)

	if resp != nil && (err != nil || body == http.NoBody) {
		resp.Body.Close()
	}
	if err != nil && !errors.Is(err, cut) {
		err = fmt.Errorf("%w; resuming: %w", cut, err)
	}
	return body, err
}

// request returns the request for what is left.
func (d *download) request(ctx context.Context) *http.Request {
	req := withOwnHeader(ctx, d.req)
	maps.DeleteFunc(req.Header, func(name string, _ []string) bool {
		return strings.EqualFold(name, "Range") || strings.EqualFold(name, "If-Range")
	})
	var last string
	if d.left.end != d.left.size {
		last = strconv.FormatInt(d.left.end-1, 10)
	}
	req.Header.Set("Range", fmt.Sprintf("bytes=%d-%s", d.left.start, last))
	req.Header.Set("If-Range", d.validator.value)
	return req
}

// complete reports whether resp says that a body of unknown length broke just
// after its last byte.
func (d *download) complete(resp *http.Response) bool {
	value := resp.Header.Get(d.validator.name)
	return resp.StatusCode == http.StatusRequestedRangeNotSatisfiable && d.left.end == unknownSize &&
		resp.Header.Get("Content-Range") == fmt.Sprint("bytes */", d.left.start) && (value == "" || value == d.validator.value)
}

// join returns the body of resp if it continues the one that broke. It checks the
// version itself, since a server may honour Range and ignore If-Range.
func (d *download) join(resp *http.Response) (io.ReadCloser, error) {
	got, ok := rangeOf(resp)
	switch {
	case d.complete(resp):
		d.left.end = d.left.start
		return http.NoBody, nil
	case resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent:
		return nil, errNoRange
	case changed(resp, d.validator.name, d.validator.value), changed(resp, "Content-Encoding", d.encoding), resp.Uncompressed, !sized(resp, d.encoding):
		return nil, errChanged
	case resp.StatusCode == http.StatusOK && d.left.start == 0 && d.left.end == d.left.size && resp.ContentLength == d.left.size:
		return resp.Body, nil // all of it is the rest
	case resp.StatusCode == http.StatusOK:
		return nil, errNoRange
	case !ok || got.start != d.left.start:
		return nil, errWrongRange
	case got.size != d.left.size && got.size != unknownSize && d.left.size != unknownSize:
		return nil, errChanged
	}
	if d.left.end == unknownSize {
		d.left.end, d.left.size = got.size, got.size
	}
	if got.end > d.left.end { // or there is still no telling where the resource ends
		return nil, errWrongRange
	}
	return &exactBody{resp.Body, got.end - got.start}, nil
}

// changed reports whether a field of resp differs from what it was. A 206 has to
// repeat only the ETag (RFC 9110, section 15.3.7).
func changed(resp *http.Response, name, was string) bool {
	is := resp.Header.Get(name)
	return is != was && (is != "" || name == "Etag" || resp.StatusCode != http.StatusPartialContent)
}

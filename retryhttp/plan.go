package retryhttp

import (
	"net/http"
	"strings"
	"time"

	"github.com/retry/retry"
)

// A plan is all that is settled about a request before its first attempt.
type plan struct {
	t       *transport
	host    *host
	caller  *http.Request // as it was handed in
	req     *http.Request // as it is sent: caller, or a copy with a key or a buffer
	policy  *retry.Policy // never has an attempt timeout
	timeout time.Duration

	overrides overrides
	safety    safety
	prepares  bool
	refreshes bool
	once      bool // there will be no second attempt
	hedged    bool
}

// draw draws up the plan for req.
func (p *plan) draw(t *transport, req *http.Request) (err error) {
	switch {
	case t.invalid != nil:
		return t.invalid
	case req.URL == nil:
		return errNilRequest
	}
	p.t, p.caller, p.req = t, req, req
	p.host = t.hosts.lookup(req.URL.Host)
	p.overrides = overridesOf(req.Context())
	if req.Response == nil || !redirectedAway(req) {
		p.prepares, p.refreshes = t.prepare != nil, t.refresh != nil && !p.overrides.refreshing
	}
	if p.safety = safetyOf(req, p.overrides); p.safety == unrepeatable {
		p.settleKey()
	}

	p.once = p.overrides.noRetries
	if hasBody(req) && req.GetBody == nil {
		if t.bufferLimit > 0 && !p.once {
			if p.req, err = buffered(p.req, t.bufferLimit); err != nil {
				return err
			}
		}
		p.once = p.req.GetBody == nil
	}
	p.hedged = t.hedging && p.hedgeable()
	return p.choosePolicy()
}

// settleKey gives an unrepeatable request a key, or else takes away a blank one, which
// would be enough for net/http to resend it.
func (p *plan) settleKey() {
	if present, _ := findKey(p.req.Header); present || p.t.generateKeys {
		p.req = withoutKeys(p.req)
	}
	if p.t.generateKeys {
		p.req.Header.Set(headerKey, newKey())
		p.safety = keyedHere
	}
}

func (p *plan) choosePolicy() (err error) {
	if p.policy = p.overrides.policy; p.policy == nil {
		p.policy = p.host.policy
	}
	switch p.timeout = p.policy.AttemptTimeout(); {
	case p.once:
		p.policy, err = p.policy.With(retry.WithoutAttemptTimeout(), retry.WithMaxAttempts(1))
	case p.timeout > 0:
		p.policy, err = p.policy.With(retry.WithoutAttemptTimeout())
	}
	return err
}

// redirectedAway reports whether any redirect on the way to req has changed the
// host or left HTTPS.
func redirectedAway(req *http.Request) bool {
	for req.Response != nil {
		from := req.Response.Request
		if from == nil || from.URL == nil || !strings.EqualFold(from.URL.Host, req.URL.Host) ||
			from.URL.Scheme == "https" && req.URL.Scheme != "https" {
			return true
		}
		req = from
	}
	return false
}

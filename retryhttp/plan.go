package retryhttp

import (
	"cmp"
	"net/http"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// A plan is all that is settled about a request before its first attempt.
type plan struct {
	t      *transport
	host   *host
	caller *http.Request // as it was handed in
	req    *http.Request // as it is sent: caller, or a copy with a key or a buffer
	policy *retry.Policy
	call   adapter.Call
	upload *upload // nil unless there is a body without GetBody

	overrides overrides
	prepares  bool
	refreshes bool
	hedged    bool
	resumes   bool // it asks for the rest of a download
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
	p.host = t.hosts.Get(req.URL.Host)
	p.overrides = overridesOf(req.Context())
	if req.Response == nil || !redirectedAway(req) {
		p.prepares, p.refreshes = t.prepare != nil, t.refresh != nil && !p.overrides.refreshing
	}
	p.policy = cmp.Or(p.overrides.policy, p.host.policy)
	p.call = callOf(req)
	if p.call.Safety = max(p.call.Safety, t.declared); p.call.Safety == adapter.Unsafe {
		p.settleKey()
	}
	p.call.Safety = p.policy.Terms(p.call.Safety).Safety

	if hasBody(req) && req.GetBody == nil {
		if t.bufferLimit > 0 && !p.overrides.noRetries {
			if p.req, err = buffered(p.req, t.bufferLimit); err != nil {
				return err
			}
		}
		if p.req.GetBody == nil {
			p.upload = newUpload(p.req.Body)
		}
	}
	p.hedged = t.hedging && !p.resumes && p.hedgeable()
	return nil
}

func (p *plan) reads() bool { return p.call.Safety == adapter.ReadOnly }

// safetyOf returns how safe this transport and policy take req to be.
func (p *plan) safetyOf(req *http.Request) adapter.Safety {
	return p.policy.Terms(max(safetyOf(req), p.t.declared)).Safety
}

// settleKey gives an unrepeatable request a key, or else takes away a blank one, which
// would be enough for net/http to resend it.
func (p *plan) settleKey() {
	if present, _ := findKey(p.req.Header); present || p.t.generateKeys {
		p.req = withoutKeys(p.req)
	}
	if p.t.generateKeys {
		p.req.Header.Set(headerKey, newKey())
		p.call.Safety = adapter.Keyed
	}
}

package known

import (
	"errors"
	"strings"

	"github.com/retry/retry/internal/writes"
)

const outcomeUnknownText = "outcome unknown, the operation may have taken effect"

// These are the sentinels of package retry.
var (
	ErrOutcomeUnknown = errors.New(outcomeUnknownText)
	ErrPartlyDone     = errors.New("some of the operation's writes were made")
)

// Written is the part of a failed call's error which says that it made a write,
// or may have. Whether the call may be made again is beside that, and in its text
// too, since the text is all that some layers pass on.
type Written struct {
	Effect writes.Effect // Applied or Unknown
	Repeat bool
}

func (w Written) Error() string {
	switch {
	case !w.Repeat:
		return outcomeUnknownText
	case w.Effect == writes.Applied:
		return "a write was made, which is safe to repeat"
	}
	return "a write may have been made, which is safe to repeat"
}

// Is matches the sentinels.
func (w Written) Is(target error) bool {
	return target == ErrOutcomeUnknown || target == ErrPartlyDone && w.Effect == writes.Applied
}

// Hide returns err such that it matches neither ErrPartlyDone nor sentinel, which
// is that or ErrOutcomeUnknown. errors.Is and errors.As find all else in it.
func Hide(err, sentinel error) error { return &hidden{err, sentinel} }

type hidden struct{ err, sentinel error }

func (h *hidden) Error() string {
	return strings.ReplaceAll(Text(h.err), h.sentinel.Error(), "no definite answer")
}

func (h *hidden) Is(target error) bool {
	return target != h.sentinel && target != ErrPartlyDone && Is(h.err, target)
}

func (h *hidden) As(target any) bool { return errors.As(h.err, target) }

// halt takes in that an error says ErrOutcomeUnknown, and no more.
func (m *Marks) halt(says bool) {
	if says {
		m.Halted, m.Effect = true, writes.Unknown
	}
}

// quotesOutcomeUnknown reports whether err holds what is left of ErrOutcomeUnknown
// once a chain has been reduced to text. The verb %v does that, and so does
// http.Client when its Timeout fires. Neither should get a write repeated.
func quotesOutcomeUnknown(err error) bool { return strings.Contains(err.Error(), outcomeUnknownText) }

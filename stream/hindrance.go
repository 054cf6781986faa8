package stream

import "sync/atomic"

// hindrance says why a shard cannot go on, for its status. The zero value is none.
type hindrance struct{ cause atomic.Pointer[string] }

func (h *hindrance) set(cause string) { h.cause.Store(&cause) }

func (h *hindrance) clear() { h.cause.Store(nil) }

func (h *hindrance) String() string {
	if cause := h.cause.Load(); cause != nil {
		return *cause
	}
	return ""
}

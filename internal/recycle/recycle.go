// Package recycle keeps large slices for reuse, where making them anew would be most of a backlog's garbage.
package recycle

import "sync"

// Slices is a pool of slices. The zero value is ready, and it is safe for concurrent use.
type Slices[T any] struct {
	// Least is the length from which a slice is worth pooling. It keeps light traffic from holding large slices.
	Least int

	pool sync.Pool
}

// Get returns a slice of a length, whose elements may be stale.
func (s *Slices[T]) Get(length int) []T {
	if length < s.Least {
		return make([]T, length)
	}
	if used, ok := s.pool.Get().(*[]T); ok && cap(*used) >= length {
		return (*used)[:length]
	}
	return make([]T, length, length+length/8) // The next may be a little longer.
}

// Put takes a slice that nothing will use again.
func (s *Slices[T]) Put(used []T) {
	if cap(used) >= s.Least {
		s.pool.Put(new(used))
	}
}

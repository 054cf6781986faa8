package operators

import "iter"

// Store keeps the rides that do not fit in a pipeline's memory. It is safe for concurrent use.
//
// A ride's key starts with its pickup time. Rides come nearly in that order, so a write
// overlaps little of what is stored, and most keys that are asked for lie past all of it.
type Store interface {
	// Get returns the value of a key, or "" if it has none. It sees every write that is done.
	Get(key []byte) (string, error)
	// Write applies changes on a goroutine of its own, after all earlier ones. They come in order of
	// key, are valid until the next is asked for, and an empty value deletes its key. The function
	// that it returns waits until the write is done, and may be called more than once.
	Write(changes iter.Seq2[[]byte, []byte]) (wait func() error)
}

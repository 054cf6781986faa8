package local

import (
	"fmt"

	"github.com/cespare/xxhash/v2"
)

// Content identifies the bytes of a file. Its name does not: Pebble uses the same numbers again
// under another owner, or after going back to an older checkpoint.
type Content struct {
	Size int64 `json:"size"`
	// Checksum is the XXH64 of the bytes as they were written, before the disk had them.
	Checksum uint64 `json:"checksum,string"`
}

// File is one of the immutable files that make up a store.
type File struct {
	// Name is Pebble's name for it. It is never used as a path on disk.
	Name string `json:"name"`
	Content
}

func contentOf(data []byte) Content {
	return Content{Size: int64(len(data)), Checksum: xxhash.Sum64(data)}
}

func (c Content) diskName() string { return fmt.Sprintf("%016x-%d.sst", c.Checksum, c.Size) }

// digest works out the Content of what is written to it.
type digest struct {
	hash *xxhash.Digest
	size int64
}

func newDigest() *digest { return &digest{hash: xxhash.New()} }

func (d *digest) Write(data []byte) (int, error) {
	d.size += int64(len(data))
	return d.hash.Write(data)
}

func (d *digest) content() Content { return Content{Size: d.size, Checksum: d.hash.Sum64()} }

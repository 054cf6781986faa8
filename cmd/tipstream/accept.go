package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/stream"
)

// acceptedChanges is the value of --accept: names between commas, given once or more.
type acceptedChanges struct{ changes *[]stream.Change }

func (a acceptedChanges) String() string { return "" }
func (a acceptedChanges) Type() string   { return "CHANGES" }

func (a acceptedChanges) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		if !slices.Contains(stream.Changes, stream.Change(name)) {
			return fmt.Errorf("%q is not one of %v", name, stream.Changes)
		}
		*a.changes = append(*a.changes, stream.Change(name))
	}
	return nil
}

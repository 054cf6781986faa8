package lake

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/tipstream/tipstream/state/storage"
)

// setAsideFolder is in the table's. Delta's tools leave a name that starts with an underscore alone.
const setAsideFolder = "_set_aside"

// SetAside keeps a stream's message that should have been a ride, for a person to look at.
func (t *Table) SetAside(stream string, sequence uint64, message []byte) error {
	name := fmt.Sprintf("%s-%d.json", url.PathEscape(stream), sequence)
	return t.writeFile(storage.Join(t.dir, setAsideFolder, name), message)
}

// CountSetAside returns how many such messages the table has.
func (t *Table) CountSetAside() (int, error) {
	messages, err := t.listSetAside()
	return len(messages), err
}

func (t *Table) listSetAside() ([]storage.Info, error) {
	entries, err := storage.List(t.ctx, storage.Join(t.dir, setAsideFolder))
	isNoMessage := func(e storage.Info) bool { return e.IsFolder || storage.IsTemporary(e.Address) }
	return slices.DeleteFunc(entries, isNoMessage), err
}

package lake

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tipstream/tipstream/state/storage"
)

// changeFolder has the rows of the change data feed that other engines write.
const changeFolder = "_change_data/"

// abandonedAfter is how long a file that another program may be working on must have been left alone.
const abandonedAfter = time.Hour

// deleteOldFiles deletes the files outside the latest version that hold the driver's rides.
func (f *forgetting) deleteOldFiles() error {
	t := f.table
	var doomed []string
	var err error
	for range mostAttempts {
		if doomed, err = f.condemn(); !errors.Is(err, ErrConflict) {
			break
		}
	}
	if err != nil {
		return err
	}
	for _, name := range doomed {
		if err := storage.Remove(t.ctx, t.filePath(name)); err != nil {
			return err
		}
		f.done.Files++
	}
	return nil
}

// condemn returns the files that are to be deleted, once they have their tombstones.
func (f *forgetting) condemn() (doomed []string, err error) {
	t := f.table
	doomed, busy, err := f.findOldFiles()
	if err != nil {
		return nil, err
	}
	var tombstones []action
	entomb := func(name string) {
		tombstones = append(tombstones, action{Remove: &removeFile{Path: name, DeletionTimestamp: t.now().UnixMilli()}})
	}
	for _, name := range doomed {
		switch {
		case t.removed[name] != nil, strings.HasPrefix(name, changeFolder):
			f.done.ReadableFrom = t.Version
		case !storage.IsTemporary(name) && t.Version >= 0:
			entomb(name)
		}
	}
	for name, tombstone := range t.removed {
		if f.isInStatistics(tombstone.Stats) { // or else every writer would copy it to its next checkpoint
			entomb(name)
		}
	}
	if len(tombstones) > 0 {
		err = t.commit(deletion, tombstones, func() error {
			if slices.ContainsFunc(tombstones, func(a action) bool { return t.files[a.Remove.Path] != nil }) {
				return ErrConflict
			}
			return nil
		})
	}
	if err == nil && busy > 0 {
		f.note("The lake has %s that another program may still be writing, with rides that could be these. "+
			"Run this again in an hour.", english.Plural(busy, "file", ""))
	}
	return doomed, err
}

// findOldFiles also counts the files that it must leave alone for now.
func (f *forgetting) findOldFiles() (doomed []string, busy int, err error) {
	t := f.table
	found := map[string]storage.Info{}
	err = t.walk(func(name string, file storage.Info) error {
		found[name] = file
		return nil
	})
	if err == nil {
		err = t.Refresh()
	}
	if err != nil {
		return nil, 0, err
	}
	loggedAs := t.loggedNames()
	for name, file := range found {
		logged, isLogged := loggedAs[name]
		if !isLogged {
			logged = (&url.URL{Path: name}).EscapedPath()
		}
		if t.files[logged] != nil || f.clean[logged] || file.Size == 0 || !isLogged && !mayHoldRides(name) {
			continue
		}
		suspect, err := f.isSuspect(logged)
		if err != nil {
			return nil, 0, err
		}
		isIdle := t.now().Sub(file.Modified) > abandonedAfter
		canBeFenced := isOurs(name) && t.Version >= 0 // by a tombstone
		switch {
		case !suspect:
			f.clean[logged] = true
		case isLogged || isIdle || canBeFenced || strings.HasPrefix(name, changeFolder):
			doomed = append(doomed, logged)
		default:
			busy++
		}
	}
	return doomed, busy, nil
}

// mayHoldRides picks out the table's data files, and the drafts of those and of set-aside messages.
// Whatever else a user keeps in its folder is theirs.
func mayHoldRides(name string) bool {
	if storage.IsTemporary(name) {
		return isInPartition(name) || path.Dir(name) == privateFolder || path.Dir(name) == setAsideFolder
	}
	return path.Ext(name) == ".parquet" && (isInPartition(name) || strings.HasPrefix(name, changeFolder))
}

// loggedNames gives, by a file's own name, the one that the log has for it.
func (t *Table) loggedNames() map[string]string {
	names := map[string]string{}
	for logged := range t.files {
		names[unescape(logged)] = logged
	}
	for logged := range t.removed {
		names[unescape(logged)] = logged
	}
	return names
}

// isSuspect reports whether a file has one of the driver's rides, or is unfinished so that it may have.
func (f *forgetting) isSuspect(name string) (bool, error) {
	_, rides, err := f.find(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case errors.Is(err, errDamaged):
		return true, nil
	}
	return rides > 0, err
}

func (f *forgetting) deleteSetAside() error {
	t := f.table
	messages, err := t.listSetAside()
	if err != nil {
		return err
	}
	for _, message := range messages {
		content, err := storage.ReadFile(t.ctx, message.Address)
		if unlessAbsent(err) != nil {
			return err
		}
		if !isInMessage(f.driver.Medallion, content) && !isInMessage(f.driver.License, content) {
			continue
		}
		if err := storage.Remove(t.ctx, message.Address); err != nil {
			return err
		}
		f.done.SetAside++
	}
	return nil
}

// isInMessage looks for a value in what need not be JSON. A short one, which may be part of any other, must be quoted.
func isInMessage(value string, message []byte) bool {
	const unmistakable = 12
	if value == "" {
		return false
	}
	escaped, _ := json.Marshal(value) // Text cannot fail.
	return bytes.Contains(message, escaped) ||
		bytes.Contains(message, []byte(`"`+value+`"`)) ||
		len(value) >= unmistakable && bytes.Contains(message, []byte(value))
}

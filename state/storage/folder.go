package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// List returns the files and folders in a folder, by name. A folder that does not exist has none.
func List(ctx context.Context, folder string) ([]Info, error) { return ListPrefix(ctx, folder, "") }

// ListPrefix is [List] for the names that start with a prefix, which an object store picks out itself.
func ListPrefix(ctx context.Context, folder, prefix string) ([]Info, error) {
	s, err := storeOf(ctx, folder)
	if err != nil {
		return nil, err
	}
	entries, err := s.list(ctx, folder, prefix)
	slices.SortFunc(entries, func(a, b Info) int { return strings.Compare(a.Address, b.Address) })
	return entries, err
}

// Walk visits all that is below a folder, by name, and each folder before what it holds. It does not follow
// symbolic links. If visit returns [fs.SkipDir] for a folder, what it holds is left out.
func Walk(ctx context.Context, folder string, visit func(Info) error) error {
	entries, err := List(ctx, folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		err := visit(entry)
		if err == nil && entry.IsFolder {
			err = Walk(ctx, entry.Address, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

const wildcards = `*?[`

// IsPattern reports whether an address has a wildcard.
func IsPattern(address string) bool { return strings.ContainsAny(address, wildcards) }

// Glob returns the files and folders that match a pattern, by name. Each part between slashes is matched as
// by [path.Match], and a part "**" stands for any number of folders.
func Glob(ctx context.Context, pattern string) ([]Info, error) {
	if err := Check(pattern); err != nil {
		return nil, err
	}
	folder, parts := Join(pattern), []string{}
	for IsPattern(folder) && Dir(folder) != folder {
		folder, parts = Dir(folder), slices.Insert(parts, 0, Base(folder))
	}
	if len(parts) == 0 {
		info, err := Stat(ctx, pattern)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return []Info{info}, nil
	}
	for _, part := range parts {
		if _, err := path.Match(part, ""); err != nil {
			return nil, fmt.Errorf("%s: %w", pattern, err)
		}
	}
	matches, err := match(ctx, folder, parts)
	slices.SortFunc(matches, func(a, b Info) int { return strings.Compare(a.Address, b.Address) })
	return slices.Compact(matches), err
}

// match returns what the parts of a pattern match below a folder.
func match(ctx context.Context, folder string, parts []string) (matches []Info, err error) {
	part, rest := parts[0], parts[1:]
	if part == "**" {
		if len(rest) == 0 {
			rest = []string{"*"}
		}
		if matches, err = match(ctx, folder, rest); err != nil {
			return nil, err
		}
		part, rest = "*", parts
	}
	literal := part
	if i := strings.IndexAny(part, wildcards+`\`); i >= 0 {
		literal = part[:i]
	}
	entries, err := ListPrefix(ctx, folder, literal)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		switch matched, _ := path.Match(part, entry.Name()); { // Glob has checked the pattern.
		case matched && len(rest) == 0:
			matches = append(matches, entry)
		case matched && entry.IsFolder:
			below, err := match(ctx, entry.Address, rest)
			if err != nil {
				return nil, err
			}
			matches = append(matches, below...)
		}
	}
	return matches, nil
}

// MakeFolder makes a folder on disk, and those above it, durably. An object store needs none.
func MakeFolder(folder string) error {
	if IsRemote(folder) {
		return Check(folder)
	}
	var parents []string
	for dir := filepath.Clean(folder); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir); err == nil {
			break
		}
		parents = append(parents, filepath.Dir(dir))
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	return syncFolders(parents...)
}

// RemoveAll removes a folder and all that is below it.
func RemoveAll(ctx context.Context, folder string) error {
	if !IsRemote(folder) {
		return os.RemoveAll(folder)
	}
	return Walk(ctx, folder, func(entry Info) error {
		if entry.IsFolder {
			return nil
		}
		return Remove(ctx, entry.Address)
	})
}

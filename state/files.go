package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/tipstream/tipstream/state/local"
)

// storedFile is an entry in a checkpoint's list of files. Later checkpoints name the same
// blob for as long as the store keeps the file.
type storedFile struct {
	Name string `json:"name"`
	Blob
}

// OpenLocal opens a store in a folder, with the rides of a checkpoint. It fetches the files that the folder
// lacks, and needs no claim. The zero checkpoint gives an empty store, as does one of format 1.
//
// The error wraps [ErrIncomplete] if the checkpoint is at fault, and [local.ErrDisk] if the folder is.
// Any other comes from NATS or the context.
func (s *Store) OpenLocal(ctx context.Context, dir string, checkpoint Checkpoint) (*local.Store, error) {
	list, err := s.loadList(ctx, checkpoint.FileList)
	if err != nil {
		return nil, err
	}
	var files []local.File
	blobs := map[string]Blob{}
	for _, stored := range list {
		files = append(files, local.File{Name: stored.Name, Content: stored.content()})
		blobs[stored.Name] = stored.Blob
	}
	fetch := func(ctx context.Context, to io.Writer, file local.File) error {
		return s.copyBlob(ctx, to, blobs[file.Name])
	}
	store, err := local.Open(ctx, dir, files, fetch, local.Dense(s.Dense))
	if errors.Is(err, local.ErrWrongFile) {
		return nil, fmt.Errorf("%w: %w", ErrIncomplete, err)
	}
	return store, err
}

func (s *Store) loadList(ctx context.Context, blob Blob) (list []storedFile, err error) {
	if blob == (Blob{}) {
		return nil, nil
	}
	data, err := s.Load(ctx, blob)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &list); err != nil {
		return nil, fmt.Errorf("%w: its list of files: %w", ErrIncomplete, err)
	}
	return list, nil
}

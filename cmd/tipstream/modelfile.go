package main

import (
	"context"
	"fmt"
	"io"

	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/storage"
)

func readModelFile(ctx context.Context, path string) ([]byte, error) {
	file, err := storage.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, model.MaxBytes+1))
	if len(data) > model.MaxBytes {
		return nil, fmt.Errorf("%s is over the limit of %d bytes for a model", path, model.MaxBytes)
	}
	return data, err
}

// readModel reads the model that --model names, or returns nil if there is none.
func readModel(ctx context.Context, path string) (*model.Model, error) {
	if path == "" {
		return nil, nil
	}
	data, err := readModelFile(ctx, path)
	if err != nil {
		return nil, err
	}
	if model.IsLightGBM(data) {
		return nil, fmt.Errorf("%s is LightGBM's: convert it with \"tipstream model import %[1]s --out FILE\"", path)
	}
	m, err := model.Load(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func writeModel(file *outFile, m *model.Model) error {
	data, err := m.Encode()
	if err != nil {
		return err
	}
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.commit()
}

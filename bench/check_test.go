package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

func TestAFileMustHaveEveryRide(t *testing.T) {
	var content bytes.Buffer
	rides, err := table.NewParquetWriter(&content, event.PredictionColumns)
	require.NoError(t, err)
	require.NoError(t, rides.Write(&event.Prediction{}))
	require.NoError(t, rides.Close())
	path := filepath.Join(t.TempDir(), "rides.parquet")
	require.NoError(t, os.WriteFile(path, content.Bytes(), 0o600))

	require.NoError(t, checkFileRows(path, 1))
	require.EqualError(t, checkFileRows(path, 2), "its file has 1 of the 2 rides")
}

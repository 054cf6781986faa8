//go:build integration

package lake

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/state/storage"
)

func TestInARealS3(t *testing.T) { testInStore(t, testbed.S3(t).Address()) }

func TestInAzurite(t *testing.T) {
	container, _ := testbed.Azurite(t)
	testInStore(t, container)
}

func testInStore(t *testing.T, root string) {
	t.Run("shards", func(t *testing.T) { testShardsAtOnce(t, storage.Join(root, "shards")) })
	t.Run("revision", func(t *testing.T) { testRevisionAndCompaction(t, storage.Join(root, "revision")) })
	t.Run("forget", func(t *testing.T) {
		dir := lakeWithAPast(t, storage.Join(root, "forget")).dir
		_, err := Forget(t.Context(), dir, gone)
		require.NoError(t, err)
		requireForgotten(t, dir)
	})
}

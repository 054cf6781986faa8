package local

import (
	"errors"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
)

const (
	// pebbleFormat is part of the format of checkpoints: an older release cannot read a later one.
	pebbleFormat = pebble.FormatTableFormatV6

	// cacheBytes covers the memtables too.
	cacheBytes    = 16 << 20
	memtableBytes = 2 << 20
	// tableBytes is the least that is stored again when a compaction touches one key.
	tableBytes = 4 << 20
)

func (d *database) pebbleOptions() *pebble.Options {
	options := &pebble.Options{
		FS:                 d.files,
		FormatMajorVersion: pebbleFormat,
		DisableWAL:         true,
		CacheSize:          cacheBytes,
		MemTableSize:       memtableBytes,
		MaxOpenFiles:       1000,
		// Each checkpoint stores the MANIFEST whole. With this, Pebble starts a new one
		// as soon as the edits in it outnumber the tables.
		MaxManifestFileSize: 1,

		LBaseMaxBytes: 16 << 20,
		// Live rides overlap those of the last few minutes, which each compaction stores again.
		L0CompactionThreshold:     24,
		L0CompactionFileThreshold: 64,
		// A write that waited for a compaction would wait for ever if that failed.
		L0StopWritesThreshold: math.MaxInt32,

		Logger: logger{fail: d.fail},
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { d.fail(info.Details) },
			BackgroundError: func(err error) {
				if !errors.Is(err, pebble.ErrCancelledCompaction) {
					d.fail(err)
				}
			},
		},
	}
	for level := range options.Levels {
		options.TargetFileSizes[level] = tableBytes
		options.Levels[level] = pebble.LevelOptions{
			BlockSize:      8 << 10,
			IndexBlockSize: 4 << 10,
			FilterPolicy:   bloom.FilterPolicy(10),
			Compression:    d.compression,
		}
	}
	options.Experimental.FileCacheShards = 1
	// Reading must not cause tables to be stored again.
	options.Experimental.ReadSamplingMultiplier = -1
	// That would need the log.
	options.Experimental.DisableIngestAsFlushable = func() bool { return true }
	options.Experimental.SpanPolicyFunc = func(first []byte) (pebble.SpanPolicy, []byte, error) {
		return pebble.SpanPolicy{}, d.extents.tableLimit(first), nil
	}
	options.EnsureDefaults()
	return options
}

// compression avoids Zstandard unless it must. That saves a quarter more, but doubles the cost
// of a look-up that misses the cache.
func (d *database) compression() *sstable.CompressionProfile {
	if d.dense {
		return sstable.ZstdCompression
	}
	return sstable.MinLZCompression
}

// logger keeps Pebble off stderr, and keeps it from ending the process.
type logger struct{ fail func(error) }

func (logger) Infof(string, ...any)  {}
func (logger) Errorf(string, ...any) {}

func (l logger) Fatalf(format string, args ...any) { l.fail(fmt.Errorf(format, args...)) }

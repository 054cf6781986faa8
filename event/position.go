package event

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
)

// Lane is one partition of one of the two topics.
type Lane struct {
	Side      Side  `json:"side"`
	Partition int32 `json:"partition"`
}

// Position is the place of one record.
type Position struct {
	Lane
	Offset int64 `json:"offset"`
}

// OffsetOf returns the first offset that a list has for a lane, or -1.
func OffsetOf(positions []Position, lane Lane) int64 {
	for _, at := range positions {
		if at.Lane == lane {
			return at.Offset
		}
	}
	return -1
}

// ReplayID identifies a replay of files. Live records have the zero id.
type ReplayID uint64

// String returns the id as 16 hex digits.
func (id ReplayID) String() string {
	return hex.EncodeToString(binary.BigEndian.AppendUint64(make([]byte, 0, 8), uint64(id)))
}

// MarshalText writes what String returns.
func (id ReplayID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads what String returns.
func (id *ReplayID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	*id = ReplayID(n)
	return err
}

// Witness is one record that was read from a partition. While the partition still has it, it has
// lost nothing before it. The leader's epoch alone would not show a log that was restored from a
// backup, or cut by a power failure.
type Witness struct {
	Offset      int64 `json:"offset"`
	LeaderEpoch int32 `json:"leader_epoch"`
	// Digest is of its key, value and time.
	Digest uint64 `json:"digest"`
	// Appended is its time in milliseconds if the broker stamped it, and otherwise 0.
	Appended int64 `json:"appended,omitempty"`
}

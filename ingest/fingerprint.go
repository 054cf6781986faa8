package ingest

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// fingerprint tells a row of a table again, and holds none of its values. Marks store them, so how they
// are made must not change.
type fingerprint struct {
	// place is of its position with its ride's key or, if there is none, its pickup time. An UPDATE leaves that alone.
	place uint64
	// content is of its ride's id, which without a key is made of all its values.
	content uint64
}

func fingerprintOf(position string, row *Row, keys *decode.ContentKeys) fingerprint {
	content := shortened(idOf(row, keys))
	stable := content
	if row.Trip.Routing() == "" {
		stable = uint64(row.Trip.Pickup.Seconds())
	}
	return fingerprint{xxhash.Sum64String(position + "\x00" + strconv.FormatUint(stable, 16)), content}
}

// fingerprintOfBad changes with any cell, so a row that has been mended is new.
func fingerprintOfBad(r *record) fingerprint {
	return fingerprint{place: xxhash.Sum64String(strings.Join(r.cells, "\x00"))}
}

func shortened(id event.ID) uint64 { return binary.BigEndian.Uint64(id[:]) }

func compareFingerprints(a, b fingerprint) int {
	return cmp.Or(cmp.Compare(a.place, b.place), cmp.Compare(a.content, b.content))
}

// fingerprints are sorted, and may repeat.
type fingerprints []fingerprint

const fingerprintBytes = 16

func (f fingerprints) MarshalText() ([]byte, error) {
	packed := make([]byte, 0, fingerprintBytes*len(f))
	for _, row := range f {
		packed = binary.BigEndian.AppendUint64(packed, row.place)
		packed = binary.BigEndian.AppendUint64(packed, row.content)
	}
	return base64.StdEncoding.AppendEncode(nil, packed), nil
}

func (f *fingerprints) UnmarshalText(text []byte) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(packed)%fingerprintBytes != 0 {
		return errors.New("its list of rows is cut off")
	}
	*f = make(fingerprints, 0, len(packed)/fingerprintBytes)
	for row := range slices.Chunk(packed, fingerprintBytes) {
		*f = append(*f, fingerprint{binary.BigEndian.Uint64(row), binary.BigEndian.Uint64(row[8:])})
	}
	return nil
}

// roll ticks off fingerprints as their rows are met.
type roll struct {
	listed fingerprints
	ticked []int32 // how many of a run of equal ones, at the first
}

func newRoll(listed fingerprints) *roll { return &roll{listed, make([]int32, len(listed))} }

// tick reports whether the roll has one more such row.
func (r *roll) tick(row fingerprint) bool {
	first, found := slices.BinarySearchFunc(r.listed, row, compareFingerprints)
	if !found {
		return false
	}
	if next := first + int(r.ticked[first]); next == len(r.listed) || r.listed[next] != row {
		return false
	}
	r.ticked[first]++
	return true
}

func (r *roll) firstAt(place uint64) int {
	first, _ := slices.BinarySearchFunc(r.listed, fingerprint{place: place}, compareFingerprints)
	return first
}

func (r *roll) hasPlace(place uint64) bool {
	first := r.firstAt(place)
	return first < len(r.listed) && r.listed[first].place == place
}

// missingAt counts the rows at a place that have not been ticked.
func (r *roll) missingAt(place uint64) (missing int) {
	for i := r.firstAt(place); i < len(r.listed) && r.listed[i].place == place; i++ {
		missing += 1 - int(r.ticked[i])
	}
	return missing
}

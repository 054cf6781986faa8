package operators

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/tipstream/tipstream/internal/codec"
)

// Snapshot is all that a pipeline has learned from what it has read, apart from what is in its store.
// It has named parts. Each is stored by itself, and can be read without the rest.
//
// Each part is a version byte, a body and a CRC-32C of both. The body of a part of the reports is
// a [report.Piece]. That of any other part is its sections, each after its tag.
type Snapshot map[string][]byte

// The parts of a [Snapshot].
const (
	ProgressPart = "progress" // the ledger, the offsets and the accuracy
	JoinPart     = "join"     // what the store holds, and the receipts not yet met
	ReportsPart  = "reports"  // all their rows; see [ReportParts] for what has changed since
)

const snapshotVersion = 2

// partsOfVersion names the parts that a snapshot of each version must have.
var partsOfVersion = map[byte][]string{
	1: {JoinPart, ReportsPart},
	2: {ProgressPart, JoinPart, ReportsPart},
}

// ReportParts names the parts that the reports can have, in the order in which they add up.
// A snapshot has the first few.
var ReportParts = func() []string {
	const most = 12
	names := []string{ReportsPart}
	for len(names) < most {
		names = append(names, fmt.Sprintf("%s.%d", ReportsPart, len(names)))
	}
	return names
}()

// Errors from [Pipeline.Restore].
var (
	ErrDamaged = codec.ErrDamaged
	ErrNewer   = codec.ErrNewer
)

// Snapshot moves every changed ride to the store, and takes a copy of the rest of the state. It belongs with
// the store as that is after the writes so far. Check [Pipeline.Err] before it is used.
//
// The function that it returns does the encoding, and may be called on any goroutine. In its result,
// a part that is nil is the same as in the snapshot before.
func (p *Pipeline) Snapshot() (encode func() Snapshot) {
	p.join.rides.spill()
	snapshot := Snapshot{ProgressPart: writePart(p.progressSections()), JoinPart: writePart(p.join.sections())}

	if p.reportParts == len(ReportParts) {
		p.reportParts = 0
	}
	for _, name := range ReportParts[:p.reportParts] {
		snapshot[name] = nil
	}
	piece, name := p.Reports.TakePiece(p.reportParts == 0), ReportParts[p.reportParts]
	if piece.Empty() && p.reportParts > 0 {
		return func() Snapshot { return snapshot }
	}
	p.reportParts++
	return func() Snapshot {
		snapshot[name] = seal(piece.Append([]byte{snapshotVersion}))
		return snapshot
	}
}

// Restore loads a snapshot into a new pipeline. The error wraps [ErrNewer] if the snapshot has a version,
// a part or a tag that this release does not know, and otherwise [ErrDamaged]. After an error,
// the pipeline must be dropped.
func (p *Pipeline) Restore(snapshot Snapshot) error {
	version, bodies, err := snapshot.unseal()
	if err != nil {
		return err
	}
	for _, name := range snapshot.reportParts() {
		if err := p.Reports.Merge(bodies[name]); err != nil {
			return err
		}
	}
	if version == 1 {
		return cmp.Or(p.restoreVersion1(bodies[JoinPart]), p.Err())
	}
	p.reportParts = len(snapshot.reportParts())
	if err := readPart(bodies[ProgressPart], p.progressSections()); err != nil {
		return err
	}
	return readPart(bodies[JoinPart], p.join.sections())
}

// reportParts names the parts of the reports, up to the first that the snapshot lacks.
func (s Snapshot) reportParts() []string {
	for i, name := range ReportParts {
		if _, has := s[name]; !has {
			return ReportParts[:i]
		}
	}
	return ReportParts
}

// unseal checks that a snapshot is the whole parts of one version, and returns their bodies. A part that is
// newer outweighs one that is damaged, because a damaged checkpoint is passed over and then deleted.
func (s Snapshot) unseal() (version byte, bodies map[string][]byte, err error) {
	bodies = map[string][]byte{}
	for name, part := range s {
		if !slices.Contains(partsOfVersion[snapshotVersion], name) && !slices.Contains(ReportParts, name) {
			return 0, nil, fmt.Errorf("%w (it has the unknown part %q)", ErrNewer, name)
		}
		body, err := Unseal(part)
		if errors.Is(err, ErrNewer) {
			return 0, nil, err
		}
		if err == nil {
			bodies[name], version = body, max(version, part[0])
		}
	}
	names := slices.Concat(partsOfVersion[version], s.reportParts())
	slices.Sort(names)
	names = slices.Compact(names)
	for _, name := range names {
		if bodies[name] == nil || s[name][0] != version {
			return 0, nil, fmt.Errorf("%w: its part %q is missing or not as it was written", ErrDamaged, name)
		}
	}
	if version == 0 || len(s) != len(names) {
		return 0, nil, fmt.Errorf("%w: its parts are not those of any version", ErrDamaged)
	}
	return version, bodies, nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func seal(part []byte) []byte {
	return binary.LittleEndian.AppendUint32(part, crc32.Checksum(part, castagnoli))
}

// Unseal checks one part of a snapshot, and returns its body.
func Unseal(part []byte) ([]byte, error) {
	end := len(part) - crc32.Size
	if end < 1 || crc32.Checksum(part[:end], castagnoli) != binary.LittleEndian.Uint32(part[end:]) {
		return nil, ErrDamaged
	}
	if part[0] > snapshotVersion {
		return nil, fmt.Errorf("%w (format %d, where this reads up to %d)", ErrNewer, part[0], snapshotVersion)
	}
	return part[1:end], nil
}

// section is one table or value in a part. A tag never changes its meaning: what is
// stored in another way takes a new one.
type section struct {
	tag   int64
	write func(*codec.Writer)
	read  func(*codec.Reader)
}

func writePart(sections []section) []byte {
	w := &codec.Writer{Bytes: []byte{snapshotVersion}}
	for _, s := range sections {
		w.Int(s.tag)
		s.write(w)
	}
	return seal(w.Bytes)
}

// readPart reads each section once, in any order.
func readPart(body []byte, sections []section) error {
	r := codec.NewReader(body)
	seen := map[int64]bool{}
	for r.More() {
		tag := r.Int()
		switch i := slices.IndexFunc(sections, func(s section) bool { return s.tag == tag }); {
		case i < 0:
			r.UnknownTag("section", tag)
		case seen[tag]:
			r.Damaged("a section comes twice")
		default:
			sections[i].read(r)
		}
		seen[tag] = true
	}
	if len(seen) < len(sections) {
		r.Damaged("a section is missing")
	}
	return r.Err()
}

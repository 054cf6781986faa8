package operators

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/tipstream/tipstream/event"
)

// Snapshot is all that a pipeline has learned from what it has read, in named parts.
// Each is stored by itself, and can be read without the rest.
//
// Each part is a version byte, a body and a CRC-32C of both. The join's body is
// its [Progress] as JSON, its tables, the receipts not yet met and the recent errors.
// Numbers are varints, and each string and table starts with its length.
type Snapshot map[string][]byte

// The parts of a [Snapshot].
const (
	JoinPart    = "join"
	ReportsPart = "reports"
)

// Version 1 had no scores with its receipts, and no recent errors.
const snapshotVersion = 2

// Errors from [Pipeline.Restore].
var (
	ErrDamaged = errors.New("the checkpoint is damaged")
	ErrNewer   = errors.New("the checkpoint was written by a newer tipstream: upgrade this one")
)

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

// Snapshot returns a copy of the pipeline's state.
func (p *Pipeline) Snapshot() Snapshot {
	j := p.join
	e := encoder{append(make([]byte, 0, j.snapshotSize()), snapshotVersion)}
	progress, _ := json.Marshal(p.Progress()) // numbers and slices of them cannot fail
	e.text(string(progress))

	for _, waiting := range j.waiting {
		e.int(int64(waiting.len()))
		for id, h := range waiting.all() {
			e.id(id)
			e.text(h.packed)
			e.position(h.at)
			e.position(h.tip)
			e.int(h.arrived)
			e.int(int64(h.replay))
			e.bool(h.merged)
			e.bool(h.misplaced)
		}
	}
	e.int(int64(j.open.len()))
	for id, ride := range j.open.all() {
		e.id(id)
		e.text(ride.packed)
		e.int(ride.arrived)
	}
	e.int(int64(j.settled.len()))
	for id, withTip := range j.settled.all() {
		e.id(id)
		e.bool(*withTip)
	}
	e.int(int64(len(j.published.rides)))
	for id, ride := range j.published.rides {
		e.id(id)
		e.bool(ride.predicted)
		e.int(int64(ride.settlement))
		e.text(ride.score)
	}
	e.int(int64(len(j.published.records)))
	for at, outcome := range j.published.records {
		e.position(at)
		e.int(int64(outcome))
	}
	e.int(int64(len(p.recent.rides)))
	for _, ride := range p.recent.rides {
		e.int(ride.cents)
		e.int(ride.baselineCents)
		e.bool(ride.rightClass)
		e.bool(ride.synthetic)
	}
	return Snapshot{JoinPart: seal(e.b), ReportsPart: seal(p.Reports.Append([]byte{snapshotVersion}))}
}

// snapshotSize is an estimate, so that a large snapshot is not copied as it grows.
func (j *join) snapshotSize() int {
	size := 4096 + 17*j.settled.len() + 80*len(j.published.rides) + 6*RecentRides
	size += j.open.len() * (32 + len(j.open.newest().packed))
	for _, waiting := range j.waiting {
		size += waiting.len() * (48 + len(waiting.newest().packed))
	}
	return size
}

// Restore loads a snapshot into a new pipeline. After an error, the pipeline
// must be dropped.
func (p *Pipeline) Restore(snapshot Snapshot) error {
	body, errJoin := Unseal(snapshot[JoinPart])
	sums, errReports := Unseal(snapshot[ReportsPart])
	if err := cmp.Or(errJoin, errReports); err != nil {
		return err
	}
	if err := p.Reports.Merge(sums); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	d, version := decoder{body}, snapshot[JoinPart][0]
	var progress Progress
	if err := json.Unmarshal([]byte(d.text()), &progress); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	j := p.join
	j.ledger, p.accuracy = progress.Ledger, progress.Accuracy
	for _, start := range progress.Offsets {
		p.AddLane(start)
	}

	for _, side := range event.Sides {
		for range d.int() {
			id := d.id()
			h := half{packed: d.text(), at: d.position(), tip: d.position(), arrived: d.int(), replay: event.ReplayID(d.int()), merged: d.bool(), misplaced: d.bool()}
			h.pickup = j.unpack(side, h.packed).Pickup
			h.tipped = side == event.Fares && j.out.Ride.Fare.Tip.Valid
			j.wait(id, h)
		}
	}
	for range d.int() {
		j.open.push(d.id(), openRide{d.text(), d.int()})
	}
	for range d.int() {
		j.settled.push(d.id(), d.bool())
	}
	for range d.int() {
		id := d.id()
		ride := publishedRide{predicted: d.bool(), settlement: event.Outcome(d.int())}
		if version >= 2 {
			ride.score = d.text()
		}
		j.published.rides[id] = ride
	}
	for range d.int() {
		at := d.position()
		j.published.records[at] = event.Outcome(d.int())
	}
	if version >= 2 {
		for range d.int() {
			p.recent.add(rideErrors{cents: d.int(), baselineCents: d.int(), rightClass: d.bool(), synthetic: d.bool()})
		}
	}
	return nil
}

type encoder struct{ b []byte }

func (e *encoder) int(n int64)    { e.b = binary.AppendVarint(e.b, n) }
func (e *encoder) id(id event.ID) { e.b = append(e.b, id[:]...) }

func (e *encoder) text(s string) {
	e.int(int64(len(s)))
	e.b = append(e.b, s...)
}

func (e *encoder) bool(b bool) {
	if b {
		e.int(1)
	} else {
		e.int(0)
	}
}

func (e *encoder) position(at event.Position) {
	e.int(int64(at.Side))
	e.int(int64(at.Partition))
	e.int(at.Offset)
}

// decoder reads what an encoder wrote. The checksum vouches for its bytes.
type decoder struct{ b []byte }

func (d *decoder) id() event.ID { return event.ID(d.next(len(event.ID{}))) }
func (d *decoder) text() string { return string(d.next(int(d.int()))) }
func (d *decoder) bool() bool   { return d.int() != 0 }

func (d *decoder) int() int64 {
	n, size := binary.Varint(d.b)
	d.next(size)
	return n
}

func (d *decoder) position() event.Position {
	return event.Position{Lane: event.Lane{Side: event.Side(d.int()), Partition: int32(d.int())}, Offset: d.int()}
}

func (d *decoder) next(n int) []byte {
	taken := d.b[:n]
	d.b = d.b[n:]
	return taken
}

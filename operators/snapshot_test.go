package operators

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/operators/report"
)

func version1File(t *testing.T, name string) []byte {
	data, err := os.ReadFile("testdata/version1/" + name)
	require.NoError(t, err)
	return data
}

// version1World goes on from a snapshot that commit 1fc62e0 wrote. Of the records, it holds the rides
// "settled" and "open", a waiting "lone-trip" and a waiting "lone-fare" with its tip. The last three records
// are unread, but the snapshot has their receipts: a reject and the ride "pending".
func version1World(t *testing.T) *world {
	w := newWorld(t, Defaults(), 1)
	for line := range strings.Lines(string(version1File(t, "records"))) {
		w.publishLine("raw " + line)
	}
	w.snapshot = Snapshot{JoinPart: version1File(t, JoinPart), ReportsPart: version1File(t, ReportsPart)}
	w.restart()
	return w
}

// publishAs publishes a lane's first record again, under another medallion.
func (w *world) publishAs(lane event.Lane, medallion string) {
	value := strings.Replace(string(w.logs[lane][0].Value), `"settled"`, `"`+medallion+`"`, 1)
	w.publish(lane, Record{Value: []byte(value)})
}

// The expected values are what commit 1fc62e0 made of the same snapshot and records.
func TestVersion1GoesOnWhole(t *testing.T) {
	for name, upgrade := range map[string]bool{"at once": false, "after it was stored as the latest version": true} {
		t.Run(name, func(t *testing.T) {
			w := version1World(t)
			if upgrade {
				w.checkpoint()
				w.restart()
			}
			w.play()
			require.Empty(t, w.stream, "what has a receipt is not published again")
			w.publishAs(fareLane, "open")
			w.publishAs(fareLane, "lone-trip")
			w.publishAs(tripLane, "lone-fare")
			w.publishAs(tripLane, "settled")
			w.play()

			require.Len(t, w.stream, 4)
			var want event.Ride
			require.NoError(t, want.Trip.UnmarshalJSON(w.logs[tripLane][0].Value))
			require.NoError(t, want.Fare.UnmarshalJSON(w.logs[fareLane][0].Value))
			for i, medallion := range []string{"open", "lone-trip", "lone-fare"} {
				want.Trip.Medallion, want.Fare.Medallion = medallion, medallion
				assert.Equal(t, want, w.stream[i].Ride.Ride)
			}
			assert.Equal(t, event.RecordDuplicate, w.stream[3].Outcome)
			assert.Equal(t,
				`{"tip_probability":0.8561829,"predicted_tip":4.05,"tip_if_card":4.05,"predicted_class":1,`+
					`"model":"builtin","baseline_tip":6.73}`,
				string(event.ScoreColumns.AppendSparseJSON(nil, &w.stream[0].Ride)))

			progress := w.pipeline.Progress()
			assert.Equal(t, Ledger{
				Trips:       Account{Read: 7, Joined: 5, Malformed: 1, Duplicate: 1},
				Fares:       Account{Read: 7, Joined: 5, Settling: 2},
				Predictions: 5, Settled: 5,
			}, progress.Ledger)
			ofOldModel := Accuracy{Model: "builtin", Rides: 2, ErrorCents: 410, BaselineCents: 126}
			assert.Equal(t, ofOldModel, progress.Accuracy[0])
			for line := range strings.Lines(string(version1File(t, "results"))) {
				name, wantRows, _ := strings.Cut(line, " ")
				r, err := report.Find(name)
				require.NoError(t, err)
				rows, err := json.Marshal(w.pipeline.Reports.Result(r, 0).Rows)
				require.NoError(t, err)
				assert.JSONEq(t, wantRows, string(rows), name)
			}
		})
	}
}

// wholeSnapshots returns one of each version, with something in every section.
func wholeSnapshots(t *testing.T) (version1, latest Snapshot, stored map[string]string) {
	w := version1World(t)
	version1 = w.snapshot
	w.publishAs(fareLane, "open")
	w.play("trip B", "fare B")
	w.down(time.Hour)
	w.play("trip D replay=1", "trip E replay=1", "fare E replay=1")
	w.checkpoint()
	w.play("trip C", "fare C", "raw fares nonsense")
	w.restart()
	w.checkpoint()
	return version1, w.snapshot, w.stored
}

func restored(snapshot Snapshot, stored map[string]string) (*Pipeline, error) {
	p := NewPipeline(Defaults(), newMemoryStore(stored), &atlas.Atlas{}, model.Builtin())
	return p, p.Restore(snapshot)
}

func (s Snapshot) with(name string, part []byte) Snapshot {
	s = maps.Clone(s)
	s[name] = part
	return s
}

// edited changes a part's version and body, and gives it a valid checksum.
func (s Snapshot) edited(name string, edit func([]byte) []byte) Snapshot {
	return s.with(name, seal(edit(slices.Clone(s[name][:len(s[name])-crc32.Size]))))
}

func TestDamagedSnapshotsAreRefused(t *testing.T) {
	requireDamaged := func(snapshot Snapshot) {
		_, err := restored(snapshot, nil)
		require.ErrorIs(t, err, ErrDamaged)
	}
	version1, latest, _ := wholeSnapshots(t)
	for _, whole := range []Snapshot{version1, latest} {
		for name, part := range whole {
			for i := range part {
				flipped := slices.Clone(part)
				flipped[i] ^= 0x10
				requireDamaged(whole.with(name, flipped))
				requireDamaged(whole.with(name, part[:i]))
				if !slices.Contains(ReportParts, name) && i < len(part)-crc32.Size { // Any report may be left out.
					requireDamaged(whole.edited(name, func(b []byte) []byte { return b[:i] }))
				}
			}
			lacking := maps.Clone(whole)
			delete(lacking, name)
			if name != whole.reportParts()[len(whole.reportParts())-1] || name == ReportsPart { // Nothing names the last.
				requireDamaged(lacking)
			}
		}
	}
	requireDamaged(nil)
	requireDamaged(latest.with(ReportsPart, version1[ReportsPart]))
}

func TestWhatIsUnknownIsNewer(t *testing.T) {
	version1, latest, _ := wholeSnapshots(t)
	nextVersion := func(b []byte) []byte { return slices.Replace(b, 0, 1, snapshotVersion+1) }
	oneMoreSection := func(b []byte) []byte { return append(b, 100) }
	retagCabType := func(b []byte) []byte {
		return bytes.Replace(b, []byte("\x11\x0agreen"), []byte("\x70\x0agreen"), 1)
	}
	for name, snapshot := range map[string]Snapshot{
		"a version":               latest.edited(JoinPart, nextVersion),
		"a version beside damage": latest.edited(ReportsPart, nextVersion).with(JoinPart, nil),
		"a part":                  latest.with("disk", latest[JoinPart]),
		"a table":                 latest.edited(JoinPart, oneMoreSection),
		"a section of progress":   latest.edited(ProgressPart, oneMoreSection),
		"a column in version 1":   version1.edited(JoinPart, retagCabType),
	} {
		_, err := restored(snapshot, nil)
		assert.ErrorIs(t, err, ErrNewer, name)
		assert.NotErrorIs(t, err, ErrDamaged, name)
	}
}

func scramble(random *rand.Rand, b []byte) []byte {
	for range 1 + random.IntN(3) {
		switch i := random.IntN(len(b)); random.IntN(5) {
		case 0:
			b = slices.Delete(b, i, i+1)
		case 1:
			b = slices.Insert(b, i, slices.Repeat([]byte{0xff}, 1+random.IntN(10))...)
		case 2:
			b[i] = byte(random.IntN(8))
		default:
			b[i] ^= 1 << random.IntN(8)
		}
	}
	return b
}

// useAll makes a pipeline unpack and write all that it holds.
func useAll(p *Pipeline) {
	p.Recover(func(func(event.Receipt, []byte) bool) {})
	for _, at := range p.Progress().Offsets {
		p.Feed(at.Lane, Batch{Next: at.Offset, CompleteAt: 1 << 62})
	}
	p.Advance(100, func(out *Output) { event.PredictionColumns.AppendJSON(nil, &out.Ride) })
	for _, r := range report.Catalogue {
		p.Reports.Result(r, 0)
	}
	p.Snapshot()()
}

func TestNoBytesWithAValidChecksumCauseAPanic(t *testing.T) {
	version1, latest, stored := wholeSnapshots(t)
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		for _, key := range slices.Sorted(maps.Keys(stored)) {
			damaged := maps.Clone(stored)
			damaged[key] = string(scramble(random, []byte(stored[key])))
			p, err := restored(latest, damaged)
			require.NoError(t, err)
			useAll(p)
		}
		for range 10 {
			for _, whole := range []Snapshot{version1, latest} {
				for _, name := range slices.Sorted(maps.Keys(whole)) {
					p, err := restored(whole.edited(name, func(b []byte) []byte { return scramble(random, b) }), stored)
					if err == nil {
						useAll(p)
					} else {
						require.NotEqual(t, errors.Is(err, ErrDamaged), errors.Is(err, ErrNewer), err)
					}
				}
			}
		}
	})
}

func TestAStoredRideWithAnUnknownColumnIsNewer(t *testing.T) {
	_, latest, stored := wholeSnapshots(t)
	for key, value := range stored {
		stored[key] = strings.Replace(value, "\x11\x0agreen", "\x70\x0agreen", 1)
	}
	p, err := restored(latest, stored)
	require.NoError(t, err)
	useAll(p)
	assert.ErrorIs(t, p.Err(), ErrNewer)
}

func TestASnapshotHoldsOnlyWhatHasChanged(t *testing.T) {
	w := newWorld(t, Defaults(), 1)
	w.play("trip 1..1000", "fare 1..1000")
	w.checkpoint()
	whole := len(w.snapshot[ReportsPart])
	w.play("fare 1..1 tip=1")

	snapshot := w.pipeline.Snapshot()()
	assert.Nil(t, snapshot[ReportsPart])
	assert.Less(t, len(snapshot[ReportParts[1]]), whole/10)
	assert.Len(t, maps.Collect(func(yield func(string, bool) bool) {
		w.store.pending(func(key, _ []byte) bool { return yield(string(key), true) })
	}), 2, "the ride, and a page with its timer")
}

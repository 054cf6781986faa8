package ingest_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/internal/testbed/pgstandin"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	keyColumns     = "id int8, medallion text, hack_license text, pickup_datetime timestamp"
	tripColumns    = keyColumns + ", trip_distance float8"
	fareColumns    = keyColumns + ", fare_amount numeric"
	rideColumns    = fareColumns + ", trip_distance float8"
	keylessColumns = "id int8, pickup_datetime timestamp, fare_amount numeric, tip_amount numeric"
)

// half returns a row of trips or fares, whose medallion is a letter.
func half(id any, medallion string) string {
	return fmt.Sprintf("%v,%s,L,2013-01-02 15:11:48,5", id, medallion)
}

func ride(id any, medallion string) string { return half(id, medallion) + ",1" }

// puller takes the new rows of some tables, again and again.
type puller struct {
	*pgstandin.Server
	t         *testing.T
	marks     string
	addresses []string
	to        ingest.Destination

	// What the last pull gave.
	keys    []event.Key
	bad     []string
	notes   string
	digests []uint64
}

func newPuller(t *testing.T, tables ...string) *puller {
	p := &puller{Server: pgstandin.Start(t), t: t, marks: t.TempDir()}
	for _, table := range tables {
		p.addresses = append(p.addresses, p.Address(table))
	}
	return p
}

func (p *puller) open(ctx context.Context) (*ingest.Inputs, error) {
	p.keys, p.bad, p.notes, p.digests = nil, nil, "", nil
	inputs, err := ingest.Open(ctx, p.addresses, ingest.Options{
		Since: "id",
		Marks: p.marks,
		Notef: func(format string, args ...any) { p.notes += fmt.Sprintf(format, args...) + "\n" },
		BadRow: func(row *ingest.BadRow) error {
			p.bad = append(p.bad, row.Cause)
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	p.t.Cleanup(inputs.Close)
	if err := inputs.TakeNew(ctx, p.to); err != nil {
		inputs.Close()
		return nil, err
	}
	return inputs, nil
}

// look returns the medallion of each new row, and stores the marks only if told to.
func (p *puller) look(store bool) string {
	p.t.Helper()
	inputs, err := p.open(p.t.Context())
	require.NoError(p.t, err)
	defer inputs.Close()
	sorted, err := inputs.Sort(p.t.Context())
	require.NoError(p.t, err)
	defer sorted.Close()
	var medallions []string
	for row, err := range sorted.Rows() {
		require.NoError(p.t, err)
		medallions, p.keys = append(medallions, row.Trip.Medallion), append(p.keys, row.Trip.Key)
	}
	for _, file := range sorted.Files {
		p.digests = append(p.digests, file.Digests()...)
	}
	if store {
		require.NoError(p.t, inputs.StoreMarks())
	}
	slices.Sort(medallions)
	return strings.Join(medallions, " ")
}

func (p *puller) pull() string { return p.look(true) }

func TestSinceTakesEachRowOnce(t *testing.T) {
	ingest.SetOverlap(t, 2)
	p := newPuller(t, "rides")
	rows := []string{ride(1, "A"), ride(2, "B"), ride(5, "C"), ride(5, "D"), ride(5, "E"), ride(7, "F")}
	add := func(more ...string) {
		rows = append(rows, more...)
		p.Set("rides", rideColumns, rows...)
	}
	add()
	assert.Equal(t, "A B C D E F", p.look(false))
	assert.Equal(t, "A B C D E F", p.pull(), "the rows had not arrived")
	assert.NotContains(t, p.notes, "not used")
	p.RowsSent()
	assert.Empty(t, p.pull())
	assert.Equal(t, 4, p.RowsSent(), "only the overlap and its ties are read again")

	add(ride(7, "G"), ride(6, "H"), ride(5, "I"), ride(8, "J"), ride("", "K"))
	assert.Equal(t, "G H I J", p.pull(), "ties, and rows that commit late")
	assert.Contains(t, p.notes, "new rows: 4; left because their id is null: 1")

	add(ride(3, "L"))
	assert.Empty(t, p.pull(), "a row below the overlap is too late")

	for i := range rows {
		rows[i] = strings.Replace(rows[i], ",5,1", ",6,1", 1) + ",new"
	}
	p.Set("rides", rideColumns+", note text", rows...)
	assert.Empty(t, p.pull(), "neither an update nor a new column makes a row new")
}

func TestAHalfWaitsForItsPartnerThroughAnyNumberOfRuns(t *testing.T) {
	ingest.SetOverlap(t, 1)
	p := newPuller(t, "trips", "fares")
	trips := []string{half(1, "A"), half(1, "B"), half(2, "C"), half(3, "D")}
	p.Set("trips", tripColumns, trips...)
	p.Set("fares", fareColumns)
	assert.Empty(t, p.pull())
	assert.Contains(t, p.notes, "table=trips: new rows: 0; left until their fares come: 4")

	fares := []string{half(1, "E"), half(2, "B"), half(3, "C"), half(4, "D")}
	p.Set("fares", fareColumns, fares...)
	assert.Equal(t, "B B C C D D", p.pull())
	assert.Empty(t, p.pull())

	p.Set("trips", tripColumns, append(trips, half(4, "E"))...)
	p.Set("fares", fareColumns, append(fares, half(5, "A"))...)
	assert.Equal(t, "A A E E", p.pull())
	p.RowsSent()
	assert.Empty(t, p.pull())
	assert.Equal(t, 2, p.RowsSent(), "nothing is revisited once it has gone")
}

func TestHalvesThatWentAloneDoNotKeepTheirPartnersWaiting(t *testing.T) {
	p := newPuller(t, "trips")
	p.Set("trips", tripColumns, half(1, "A"))
	p.Set("fares", fareColumns, half(1, "A"))
	assert.Equal(t, "A", p.pull())
	assert.Empty(t, p.pull())
	p.addresses = append(p.addresses, p.Address("fares"))
	assert.Equal(t, "A A", p.pull())
}

func TestAnyHistoryOfTwoTablesGivesEachRideOnce(t *testing.T) {
	const overlap, rides = 4, 60
	ingest.SetOverlap(t, overlap)
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 17))
		p := newPuller(t, "trips", "fares")
		var want []string
		var tables [2][]string
		for side := range tables {
			for i, n := range random.Perm(rides) {
				tables[side] = append(tables[side], half(i/(1+side*2), fmt.Sprint("M", n))) // The fares tie in threes.
				want = append(want, fmt.Sprint("M", n))
			}
			for late := range slices.Chunk(tables[side], overlap) { // Rows commit out of order.
				random.Shuffle(len(late), func(i, j int) { late[i], late[j] = late[j], late[i] })
			}
		}
		var got []string
		for committed := [2]int{}; committed != [2]int{rides, rides}; {
			for side := range committed {
				committed[side] = min(rides, committed[side]+random.IntN(12))
			}
			p.Set("trips", tripColumns, tables[0][:committed[0]]...)
			p.Set("fares", fareColumns, tables[1][:committed[1]]...)
			if random.IntN(3) == 0 {
				p.look(false) // a crash
			}
			taken := strings.Fields(p.pull())
			assert.Len(t, taken, 2*len(slices.Compact(slices.Clone(taken))), "seed %d: halves go in pairs", seed)
			got = append(got, taken...)
		}
		assert.ElementsMatch(t, want, got, "seed %d", seed)
	}
}

func TestRowsWithNoKey(t *testing.T) {
	p := newPuller(t, "rides")
	const first, other = "2013-01-02 15:11:48,5,", "2013-01-02 15:11:48,9,1"
	p.Set("rides", keylessColumns, "1,"+first)
	p.pull()
	keys, digests := p.keys, p.digests

	p.Set("rides", keylessColumns, "1,"+first, "2,"+first)
	p.pull()
	require.Len(t, p.keys, 1)
	assert.NotEqual(t, keys, p.keys, "a row that is just like an earlier one is another ride")
	assert.NotEqual(t, digests, p.digests)

	p.Set("rides", keylessColumns, "1,"+first+"2", "2,"+first)
	assert.Empty(t, p.pull(), "a tip was filled in")
	p.Set("rides", keylessColumns, "1,"+first+"2", "2,"+first, "2,"+other)
	p.pull()
	assert.Len(t, p.keys, 1, "it ties, and has the same pickup time")
}

func TestABadRowIsToldOnceAndTakenWhenMended(t *testing.T) {
	p := newPuller(t, "rides")
	unpaid := "2,B,L,2013-01-02 15:11:48,,1"
	p.Set("rides", rideColumns, unpaid)
	_, err := p.open(t.Context())
	require.ErrorContains(t, err, "no row could be read")

	p.Set("rides", rideColumns, ride(1, "A"))
	p.pull()
	p.Set("rides", rideColumns, ride(1, "A"), unpaid)
	assert.Empty(t, p.pull())
	assert.Equal(t, []string{"fare_amount is missing"}, p.bad)
	assert.Empty(t, p.pull())
	assert.Empty(t, p.bad)
	p.Set("rides", rideColumns, ride(1, "A"), ride(2, "B"))
	assert.Equal(t, "B", p.pull())
}

func TestMarksAreKeptApart(t *testing.T) {
	p := newPuller(t, "rides")
	p.Set("rides", rideColumns, ride(1, "A"))
	p.Set("others", rideColumns, ride(1, "A"))
	assert.Equal(t, "A", p.pull())

	p.to.Name = "elsewhere"
	assert.Equal(t, "A", p.pull())
	p.addresses = []string{p.Address("others")}
	assert.Equal(t, "A", p.pull())

	t.Setenv("PGPASSWORD", pgstandin.Password)
	p.addresses = []string{strings.Replace(p.Address("rides"), ":"+pgstandin.Password, "", 1)}
	assert.Empty(t, p.pull(), "a password is no part of a source")
}

func TestADestinationThatHasLostItsRowsGetsThemAgain(t *testing.T) {
	p := newPuller(t, "rides")
	p.Set("rides", rideColumns, ride(1, "A"))
	p.pull()
	held := p.digests
	p.to.Has = func(digest uint64) bool { return slices.Contains(held, digest) }
	assert.Empty(t, p.pull())
	assert.Empty(t, p.pull())
	held = nil
	assert.Equal(t, "A", p.pull())
	assert.Contains(t, p.notes, "are no longer where they went")
}

func TestATableThatStartsAgainIsNoticed(t *testing.T) {
	ingest.SetOverlap(t, 1)
	p := newPuller(t, "rides")
	p.Set("rides", rideColumns, ride(8, "A"), ride(9, "B"))
	p.pull()
	p.Set("rides", rideColumns, ride(1, "C"))
	p.pull()
	assert.Contains(t, p.notes, "no longer has any row with id from 9 on")
}

func TestTwoRunsTakeTurns(t *testing.T) {
	p := newPuller(t, "rides")
	p.Set("rides", rideColumns, ride(1, "A"))
	first, err := p.open(t.Context())
	require.NoError(t, err)

	waiting, taken := make(chan struct{}, 8), make(chan int)
	go func() {
		defer close(taken)
		notef := func(string, ...any) { waiting <- struct{}{} }
		second, err := ingest.Open(t.Context(), p.addresses, ingest.Options{Since: "id", Marks: p.marks, Notef: notef})
		if assert.NoError(t, err) {
			defer second.Close()
			assert.NoError(t, second.TakeNew(t.Context(), p.to))
			taken <- len(second.Sources)
		}
	}()
	<-waiting
	require.NoError(t, first.StoreMarks())
	assert.Zero(t, <-taken)
}

func TestStoredMarksOpen(t *testing.T) {
	p := newPuller(t, "rides", "plain")
	p.Set("rides", rideColumns, ride(1, "A"), "2,B,L,2013-01-02 15:11:48,,1")
	p.Set("plain", keylessColumns, "1,2013-01-02 15:11:48,5,1")
	p.pull()
	paths, _ := filepath.Glob(filepath.Join(p.marks, "*.json"))
	require.Len(t, paths, 1)
	stored, err := os.ReadFile(paths[0])
	require.NoError(t, err)
	// If fingerprints were made otherwise, an upgrade would take the overlap of every table again.
	assert.Contains(t, string(stored), `"taken": "cRFv4enMkJ6xjctGOhgPAXhAjoSVKqYAAAAAAAAAAAA="`)
	assert.Contains(t, string(stored), `"taken": "CR4lunnt7fEaDm1GDQVWFQ=="`)
	assert.NotContains(t, string(stored), pgstandin.Password)

	for content, want := range map[string]string{
		`{"format": 2, "marks": []}`:   "newer tipstream",
		string(stored[:len(stored)/2]): "is damaged",
		`{}`:                           "is damaged",
	} {
		require.NoError(t, os.WriteFile(paths[0], []byte(content), 0o600))
		_, err := p.open(t.Context())
		assert.ErrorContains(t, err, want)
	}
}

func TestSinceByATimeAndByEachTablesOwnColumn(t *testing.T) {
	ingest.SetOverlap(t, 1)
	p := newPuller(t, "rides&since=Paid_At")
	at := func(second int, medallion string) string {
		return ride(0, medallion) + "," + time.Date(2013, 1, 2, 16, 0, second, 0, time.UTC).Format(time.DateTime)
	}
	p.Set("rides", rideColumns+", paid_at timestamp", at(1, "A"), at(2, "B"))
	assert.Equal(t, "A B", p.pull())
	p.Set("rides", rideColumns+", paid_at timestamp", at(1, "A"), at(2, "B"), at(2, "C"), at(3, "D"))
	assert.Equal(t, "C D", p.pull())
}

func TestSinceRefusesWhatItCannotFollow(t *testing.T) {
	p := newPuller(t)
	p.Set("rides", rideColumns, ride(1, "A"))
	for address, want := range map[string]string{
		p.Address("rides&since=nothing"):   `no column "nothing" for --since, among "id, medallion`,
		p.Address("rides&since=medallion"): "is of type text, but --since needs",
		writeFiles(t, clean)[0]:            "--since is for databases",
	} {
		p.addresses = []string{address}
		_, err := p.open(t.Context())
		assert.ErrorContains(t, err, want)
	}
}

func TestOnlyAFinishedReplayHasDeliveredItsRows(t *testing.T) {
	replays := []broker.Replay{
		{Files: []broker.ReplayFile{{Digests: []uint64{1}}}, Finished: time.Now()},
		{Files: []broker.ReplayFile{{Digests: []uint64{2}}}},
	}
	assert.True(t, ingest.Delivered(replays, 1))
	assert.False(t, ingest.Delivered(replays, 2))
	assert.False(t, ingest.Delivered(replays, 3))
}

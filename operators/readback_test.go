package operators

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/report"
)

// These are JSON values at or near the ends of what each kind of field takes. Some are past them.
var (
	edgeWholeNumbers = strings.Fields(`0 -0 1 -1 2.0 "3" 1e9 2147483648 9999999999 -9999999999 1e10 -1e10
		9999999999.9999999 10000000001`)
	edgeNumbers = append(strings.Fields(`9999999999.999 -9999999999.999 9999999999.995 9999999999.994
		9999999999.999998 5e-324 -5e-324 1e-400 1e-7 0.004 -0.004 0.005 1.5 99999999.99999999 100000000.5
		2777777.7777 0.30000000000000004 -73.98 40.75`), edgeWholeNumbers...)
	edgeTimes = []string{
		`"0000-01-01 00:00:00"`, `"0001-01-01T00:00:00+23:59"`, `"0001-01-01T00:00:00-23:59"`, `"0000-02-29 01:00:00"`,
		`"9999-12-31 23:59:59.999"`, `"9999-12-06T00:00:00-23:59"`, `"9999-12-31T23:59:59Z"`,
		`"9999-11-07T01:30:00-04:00"`, `"9999-11-07T01:30:00-05:00"`, `"1883-11-18T17:00:00Z"`,
		`"1918-10-27T01:30:00-04:00"`, `"1945-09-30T06:30:00Z"`, `"1969-12-31 23:59:59"`, `"1970-01-01 00:00:00"`,
		`"2013-11-03 01:30:00"`, `"2013-11-03T05:30:00Z"`, `"2013-11-03T06:30:00Z"`, `"2013-03-10 02:30:00"`,
		`"2013-01-01  5:11:48"`, `"2013-01-01 05:11:49"`, `100000000000`, `253399999999999`, `1.3e12`,
	}
	edgeTexts = []string{
		`"a"`, `"null"`, `true`, `1`, `2.0`, `1e5`, `"cmt"`, `"credit"`, `"\"\\/"`, `"\u0000"`, `"a\n\tb\u007f"`,
		`" a\u00a0"`, `"\u2028a\u2029b"`, `"\ud83d\ude95"`, `"\ud83d"`, `"\ufeff"`, `"ſ"`, `"<&>"`, `"(other)"`,
		`"` + event.MadeUpPrefix + `1"`, `"` + event.SyntheticPrefix + `"`,
		`"` + strings.Repeat("x", event.MaxTextBytes) + `"`,
		`"` + strings.Repeat(`\u0001`, event.MaxTextBytes) + `"`,
		`"` + strings.Repeat("é", event.MaxTextBytes/2) + `"`,
	}
)

func edgesOf(t *testing.T, field event.Value) []string {
	switch field.(type) {
	case *event.Text:
		return edgeTexts
	case *event.Int:
		return edgeWholeNumbers
	case *event.Float, *event.Money:
		return edgeNumbers
	case *event.Time:
		return edgeTimes
	case *event.Attributes:
		return []string{`{}`, `{"b":"\"\u0000","a":"é"}`}
	}
	t.Fatalf("there are no edge values for a %T", field)
	return nil
}

// edgeMembers returns the members of a JSON object, with an edge value for each required column and most others.
func edgeMembers[T any](t *testing.T, random *rand.Rand, columns event.Columns[T]) (members string) {
	for _, c := range columns {
		if c.Required || random.IntN(4) > 0 {
			edges := edgesOf(t, c.Field(new(T)))
			members += fmt.Sprintf(`,%q:%s`, c.Name, edges[random.IntN(len(edges))])
		}
	}
	return members
}

// requireReadsBack checks that an event is the same after it was written and read, as JSON and packed.
func requireReadsBack[T any](t *testing.T, columns event.Columns[T], written *T) {
	data := columns.AppendJSON(nil, written)
	require.True(t, json.Valid(data), "%s", data)
	var parsed, unpacked T
	require.NoError(t, columns.ParseJSON(data, &parsed), "%s", data)
	require.Equal(t, string(data), string(columns.AppendJSON(nil, &parsed)))

	packed := columns.Pack(nil, written)
	require.NoError(t, columns.CheckPacked(packed), "%s", data)
	columns.Unpack(string(packed), &unpacked)
	require.Equal(t, string(data), string(columns.AppendJSON(nil, &unpacked)))
}

// publishIfAccepted publishes a half, unless it is malformed.
func publishIfAccepted[T any](w *world, lane event.Lane, columns event.Columns[T], members string) {
	value := []byte("{" + members[1:] + "}")
	var half T
	if columns.ParseJSON(value, &half) == nil {
		requireReadsBack(w.t, columns, &half)
		w.publish(lane, Record{Value: value})
	}
}

func TestWhateverIsAcceptedReadsBack(t *testing.T) {
	const keyColumns = 3
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		config := Defaults()
		config.Budget = 1
		w := newWorld(t, config, 1)
		for range 20 {
			key := edgeMembers(t, random, event.TripColumns[:keyColumns])
			trip := key + edgeMembers(t, random, event.TripColumns[keyColumns:])
			publishIfAccepted(w, tripLane, event.TripColumns, trip)
			for range 2 { // The second may bring the tip.
				fare := key + edgeMembers(t, random, event.FareColumns[keyColumns:])
				publishIfAccepted(w, fareLane, event.FareColumns, fare)
			}
		}
		w.play()
		w.checkpoint()
		w.restart()
		w.now += 2 * w.config.Window.Milliseconds()
		w.play()

		require.Positive(t, w.pipeline.Progress().Ledger.Predictions)
		for _, out := range w.stream {
			if out.Kind == event.Rejected { // Its record is fit to be published again.
				var reject event.Reject
				require.NoError(t, json.Unmarshal(out.Reject.JSON(), &reject))
				_, err := event.ParseKey(out.At.Side, append(reject.RecordBase64, reject.Record...))
				require.NoError(t, err)
				continue
			}
			requireReadsBack(t, event.PredictionColumns, &out.Ride)
		}
		for _, r := range report.Catalogue {
			_, err := json.Marshal(w.pipeline.Reports.Result(r, 0))
			require.NoError(t, err, r.Name)
		}
	})
}

package main

import (
	"archive/zip"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state/query"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
)

// killed1.zip was written by commit 1fc62e0, and never changes. That build trained the linear model
// "promoted" on 400 synthetic rides, promoted it, and ran with the --window and --tip-wait below.
// It was sent three rounds of eight rides, as killedRide gives them:
//
//   - Rides 0 to 7, and then Ctrl-C, which took the last checkpoint.
//   - Rides 8 to 15, after a start with --checkpoint-every=1000h. The lake committed those that settled.
//   - Rides 16 to 23, and SIGKILL once the stream had their output, before the lake's next commit.
//
// In each four rides, the first was whole, the second had no tip, the third no fare, and the fourth
// had only a fare with no tip.
func TestAFolderThatAnEarlierReleaseWasKilledInGoesOnWhole(t *testing.T) {
	const rides = 24
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	archive, err := zip.OpenReader("testdata/killed1.zip")
	require.NoError(t, err)
	defer archive.Close()
	require.NoError(t, os.CopyFS(s.dir, archive))
	if query.Available {
		require.Equal(t, "4", s.ask("SELECT count(*) FROM rides"), "two settled rides are only in the stream")
	}

	var trips, tips strings.Builder
	wantTips := map[string]int64{}
	for n := range rides {
		trip, tippedFare := killedRide(n)
		if n%4 == 3 {
			trips.WriteString(trip)
		}
		if n%4 != 0 {
			tips.WriteString(tippedFare)
		}
		wantTips[fmt.Sprintf("K%02d", n)] = int64(n+1) * 100
	}
	server := s.serve("run", "--window=1000000h", "--tip-wait=1000000h")
	s.ends(0, s.pipe(trips.String(), "publish", "trips"))
	s.awaitStatus(func(status stream.Status) bool { return status.Trips.Read >= rides })
	s.ends(0, s.pipe(tips.String(), "publish", "fares"))
	s.awaitStatus(func(status stream.Status) bool { return status.Fares.Read >= 36 && status.Lag == 0 })
	assert.NotContains(t, s.interrupt(0, server).stderr.String(), "WARN")

	status := s.status()
	assert.Equal(t, operators.Ledger{
		Trips:       operators.Account{Read: rides, Joined: rides},
		Fares:       operators.Account{Read: 36, Joined: rides, Settling: 12},
		Predictions: rides, Settled: rides,
	}, status.Ledger)
	assert.Zero(t, status.Incidents.Count, "%+v", status.Incidents)
	assert.Equal(t, "promoted", status.Model)

	predicted, settledTips := map[string]int{}, map[string]int64{}
	for _, message := range storedOutput(t, s.path("data")) {
		origin, ours := message.Origin()
		if !ours {
			continue
		}
		require.NotEqual(t, event.Rejected, origin.Receipt.Kind, "%s", message.Data)
		var ride event.Prediction
		require.NoError(t, ride.UnmarshalJSON(message.Data))
		assert.Equal(t, "promoted", ride.Model, ride.Trip.Medallion)
		if origin.Receipt.Kind == event.Predicted {
			predicted[ride.Trip.Medallion]++
		}
		if ride.Settled.Value {
			assert.NotContains(t, settledTips, ride.Trip.Medallion, "it has settled twice")
			settledTips[ride.Trip.Medallion] = ride.Fare.Tip.Cents
		}
	}
	assert.Equal(t, wantTips, settledTips)
	for medallion := range wantTips {
		assert.Equal(t, 1, predicted[medallion], "the predictions of %s", medallion)
	}

	require.NotNil(t, status.Lake)
	assert.EqualValues(t, rides, status.Lake.Rides)
	if query.Available {
		assert.Equal(t, "24,24,300.00", s.ask("SELECT count(*), count(DISTINCT medallion), sum(tip_amount) FROM rides"))
	}
}

// killedRide returns the lines of a ride of killed1.zip. Its tip, in dollars, is one more than its number.
func killedRide(n int) (trip, tippedFare string) {
	key := fmt.Sprintf(`"medallion":"K%02d","hack_license":"D1","pickup_datetime":"2013-01-01 15:%02d:00"`, n, n)
	trip = fmt.Sprintf(`{%s,"trip_distance":1}`+"\n", key)
	tippedFare = fmt.Sprintf(`{%s,"payment_type":"CRD","fare_amount":50,"tip_amount":%d}`+"\n", key, n+1)
	return trip, tippedFare
}

// storedOutput returns every message in the stream of a stopped --data folder. A subscriber
// would not do: it cannot tell when it has had the last, and so that no repeat follows.
func storedOutput(t *testing.T, dir string) (all []broker.Message) {
	t.Helper()
	brokers, err := embedded.Start(embedded.Config{Dir: dir, NATSListen: embedded.FreePort})
	require.NoError(t, err)
	defer brokers.Close()
	nats, err := broker.DialNATS(t.Context(), broker.Config{NATS: brokers.NATS})
	require.NoError(t, err)
	defer nats.Close()
	for message, err := range nats.Read(t.Context(), broker.Span{}) {
		require.NoError(t, err)
		all = append(all, message)
	}
	return all
}

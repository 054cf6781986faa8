package operators_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
)

// BenchmarkRide takes each ride from its records' JSON to its messages' JSON, with no broker and no store.
func BenchmarkRide(b *testing.B) {
	for _, lateTips := range []bool{false, true} {
		b.Run(fmt.Sprint("late tips=", lateTips), func(b *testing.B) {
			rounds := generateRounds(lateTips)
			f := newFeeder()
			b.ReportAllocs()
			b.ResetTimer()
			for round := 0; round*ridesInRound < b.N; round++ {
				if round%len(rounds) == 0 {
					f.pipeline.Forget()
				}
				f.run(b, rounds[round%len(rounds)])
			}
			if rejects := f.pipeline.Progress().Ledger.Fares.Duplicate; rejects > 0 {
				b.Fatalf("%d fares were taken for duplicates", rejects)
			}
		})
	}
}

const ridesInRound = 1000

// round is the records of some rides, by side.
type round [2][][]byte

func generateRounds(lateTips bool) []round {
	fleet := synthetic.NewFleet(1, 3_000_000, event.Wall(time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC)))
	rounds := make([]round, 20)
	for i := range rounds {
		var trips, openFares, fares [][]byte
		for range ridesInRound {
			ride := fleet.Next()
			trips = append(trips, ride.AppendHalf(nil, event.Trips))
			fares = append(fares, ride.AppendHalf(nil, event.Fares))
			if lateTips {
				ride.Fare.Payment, ride.Fare.Tip, ride.Fare.Total = "", event.Money{}, event.Money{}
				openFares = append(openFares, ride.AppendHalf(nil, event.Fares))
			}
		}
		rounds[i] = round{trips, append(openFares, fares...)}
	}
	return rounds
}

type feeder struct {
	pipeline *operators.Pipeline
	decoders [2]*decode.Decoder
	packer   operators.Packer
	records  [2][]operators.Record
	message  []byte
}

func newFeeder() *feeder {
	config := operators.Defaults()
	config.Budget = 0
	f := &feeder{pipeline: operators.NewPipeline(config, nil, &atlas.Atlas{}, model.Builtin())}
	for _, side := range event.Sides {
		f.decoders[side] = decode.Topic{}.NewDecoder(decode.ScopeOf(side))
		f.pipeline.AddLane(event.Position{Lane: event.Lane{Side: side}})
	}
	return f
}

func (f *feeder) run(b *testing.B, values round) {
	for _, side := range event.Sides {
		records := f.records[side][:0]
		for i, value := range values[side] {
			read, err := f.decoders[side].Decode(b.Context(), value)
			if err != nil {
				b.Fatal(err)
			}
			records = append(records, operators.Record{Value: value})
			f.packer.SetEvent(side, &records[i], read, nil)
		}
		f.records[side] = records
		f.pipeline.Feed(event.Lane{Side: side}, operators.Batch{Records: records})
	}
	encode := func(out *operators.Output) { f.message = out.Ride.AppendJSON(f.message[:0]) }
	f.pipeline.Advance(math.MaxInt, encode)
}

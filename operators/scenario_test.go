package operators

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

// TestScenarios runs testdata/scenarios. With -rewrite it stores what it sees.
//
//	start [budget=N] [window=D] [tip-wait=D] [remember=D] [max-bytes=N] [partitions=N] [sharded]
//	publish    then a line a record, or a line a run of them:
//	             trip|fare NAME|FROM..TO [partition=N|spread] [pickup=T] [replay=N] [misplaced]
//	                 [tip=N] [amount=N|null] [payment=CODE] [miles=N]
//	             raw trips|fares TEXT
//	             aborted trips|fares
//	run [slow=SIDE] [unfetched=SIDE] [count]    prints each output, or counts them
//	pass D | down D | end-replay N | checkpoint | crash | ledger | remembered | find NAME
//
// Each scenario runs again with a budget of one ride, and must print the same.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata/scenarios", func(t *testing.T, path string) {
		runScenario(t, path, "")
		runScenario(t, path, "1")
	})
}

func runScenario(t *testing.T, path, budget string) {
	var w *world
	datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
		args := map[string]string{}
		for _, arg := range d.CmdArgs {
			args[arg.Key] = cmp.Or(strings.Join(arg.Vals, ""), "yes")
		}
		switch d.Cmd {
		case "start":
			config := Config{
				Window:        duration(t, cmp.Or(args["window"], "24h")),
				TipWait:       duration(t, cmp.Or(args["tip-wait"], "2h")),
				Remember:      duration(t, cmp.Or(args["remember"], "168h")),
				Budget:        number(t, cmp.Or(budget, args["budget"], "1000")),
				MaxStateBytes: int64(number(t, cmp.Or(args["max-bytes"], "0"))),
			}
			if args["sharded"] != "" {
				config.Shards = 2
			}
			w = newWorld(t, config, number(t, cmp.Or(args["partitions"], "1")))
		case "publish":
			for line := range strings.Lines(d.Input) {
				w.publishLine(strings.TrimSpace(line))
			}
		case "run":
			return w.runAndPrint(args)
		case "pass":
			w.now += duration(t, d.CmdArgs[0].Key).Milliseconds()
		case "down":
			w.down(duration(t, d.CmdArgs[0].Key))
		case "remembered":
			return w.printRemembered()
		case "find":
			return w.printFound(d.CmdArgs[0].Key)
		case "end-replay":
			w.endReplay(event.ReplayID(number(t, d.CmdArgs[0].Key)))
		case "checkpoint":
			w.checkpoint()
		case "crash":
			w.restart()
		case "ledger":
			return w.printLedger()
		default:
			t.Fatalf("unknown command %q", d.Cmd)
		}
		return ""
	})
}

func number(t *testing.T, text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(t, err)
	return n
}

func duration(t *testing.T, text string) time.Duration {
	d, err := time.ParseDuration(text)
	require.NoError(t, err)
	return d
}

func (w *world) publishLine(line string) {
	words := strings.Fields(line)
	lane := event.Lane{Side: event.Trips}
	if words[0] == "fare" || words[1] == "fares" {
		lane.Side = event.Fares
	}
	switch words[0] {
	case "aborted":
		w.logs[lane] = append(w.logs[lane], nil)
		return
	case "raw":
		w.publish(lane, Record{Value: []byte(strings.ReplaceAll(strings.Join(words[2:], " "), "<2 MiB>", strings.Repeat("x", 2<<20)))})
		return
	}
	options := map[string]string{}
	for _, word := range words[2:] {
		name, value, _ := strings.Cut(word, "=")
		options[name] = cmp.Or(value, "yes")
	}
	from, to := 0, 0
	first, last, isRun := strings.Cut(words[1], "..")
	if isRun {
		from, to = number(w.t, first), number(w.t, last)
	}
	for i := from; i <= to; i++ {
		name, pickup := words[1], cmp.Or(options["pickup"], "2013-01-01T00:00:00")
		if isRun {
			start, err := time.Parse("2006-01-02T15:04:05", pickup)
			require.NoError(w.t, err)
			name, pickup = strconv.Itoa(i), start.Add(time.Duration(i)*time.Second).Format(time.DateTime)
		}
		value := fmt.Sprintf(`{"medallion":%q,"hack_license":"L","pickup_datetime":%q,`+
			`"fare_amount":%s,"tip_amount":%s,"payment_type":%q,"trip_distance":%s}`, name, pickup,
			cmp.Or(options["amount"], "10"), cmp.Or(options["tip"], "null"), options["payment"], cmp.Or(options["miles"], "null"))
		if lane.Partition = int32(number(w.t, cmp.Or(options["partition"], "0"))); options["spread"] != "" {
			lane.Partition = int32(i * (1 + int(lane.Side)*2) % (len(w.lanes) / 2)) // differently on each side
		}
		w.publish(lane, Record{Value: []byte(value), Replay: event.ReplayID(number(w.t, cmp.Or(options["replay"], "0"))),
			Misplaced: options["misplaced"] != ""})
	}
}

func (w *world) runAndPrint(args map[string]string) string {
	before := len(w.stream)
	w.run(func(lane event.Lane) int {
		switch lane.Side.String() {
		case args["unfetched"]:
			return 0
		case args["slow"]:
			return 5
		}
		return 50
	})
	var lines []string
	counts := map[string]int{}
	for _, out := range w.stream[before:] {
		if out.Kind == event.Rejected {
			key, _ := event.ParseKey(out.At.Side, []byte(out.Reject.Record))
			detail := strings.ReplaceAll(out.Reject.Detail, " "+key.ID().String(), "")
			lines = append(lines, fmt.Sprintf("%s %s %s at %d/%d: %s", out.Reject.Reason, out.At.Side.Half(),
				cmp.Or(key.Medallion, "?"), out.At.Partition, out.At.Offset, detail))
			counts[fmt.Sprintf("%s %s: %s", out.Reject.Reason, out.At.Side, detail)]++
			continue
		}
		kind := [...]string{event.Predicted: "predicted", event.Settled: "settled", event.Revised: "revised"}[out.Kind]
		lines = append(lines, kind+" "+describeRide(&out.Ride))
		counts[kind]++
	}
	if args["count"] != "" {
		lines = nil
		for _, what := range slices.Sorted(maps.Keys(counts)) {
			lines = append(lines, fmt.Sprintf("%d %s", counts[what], what))
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), "nothing")
}

func (w *world) printLedger() (text string) {
	progress := w.pipeline.Progress()
	for _, side := range event.Sides {
		a := progress.Ledger.Side(side)
		text += fmt.Sprintf("%s: read %d", side, a.Read)
		names := []string{"joined", "settling", "revising", "malformed", "duplicate", "unmatched", "waiting"}
		for i, count := range []int64{a.Joined, a.Settling, a.Revising, a.Malformed, a.Duplicate, a.Unmatched, a.Waiting} {
			if count > 0 {
				text += fmt.Sprintf(", %s %d", names[i], count)
			}
		}
		text += "\n"
	}
	lag := int64(0)
	for _, at := range progress.Offsets {
		lag += int64(len(w.logs[at.Lane])) - at.Offset
	}
	return text + fmt.Sprintf("lag: %d", lag)
}

// describeRide leaves out what is as in most scenarios. Each start of the world has another model.
func describeRide(ride *event.Prediction) string {
	text := ride.Trip.Medallion
	if ride.Revision.Value > 0 {
		text += fmt.Sprintf(", revision %d by %s", ride.Revision.Value, ride.Model)
	}
	if ride.Trip.Miles.Valid {
		text += fmt.Sprintf(", %g miles", ride.Trip.Miles.Value)
	}
	if ride.Fare.Amount != event.Cents(10_00) {
		text += ", amount " + ride.Fare.Amount.String()
	}
	if ride.Fare.Payment != "" {
		text += ", " + ride.Fare.Payment
	}
	if ride.Settled.Value {
		text += ", tip " + ride.Fare.Tip.String()
	}
	return strings.Join(append([]string{text}, ride.Flags...), ", ")
}

func (w *world) printRemembered() string {
	progress := w.pipeline.Progress()
	remembered := progress.Remembered
	text := fmt.Sprintf("%d rides, %d ids, %d forgotten early", remembered.Rides, remembered.IDs, remembered.ForgottenEarly)
	if progress.StateFull {
		text += ", full"
	}
	for _, tally := range progress.Tallies {
		text += fmt.Sprintf("\nreplay %d: %d new, %d known, %d differing", tally.Replay, tally.New, tally.Known(), tally.Differing)
	}
	return text
}

func (w *world) printFound(medallion string) string {
	key := event.Key{Medallion: medallion, HackLicense: "L", Pickup: event.Wall(time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC))}
	found, err := w.pipeline.Find(key.ID())()
	if err != nil {
		return err.Error()
	}
	text := found.Stage
	if found.Ride != nil {
		text += ": " + describeRide(found.Ride)
	}
	for _, half := range found.Waiting {
		text += fmt.Sprintf("\n%s at %d/%d: %s", half.Half, half.Partition, half.Offset, half.Record)
	}
	return text
}

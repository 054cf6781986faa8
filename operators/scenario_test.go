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
//	start [budget=N] [window=D] [tip-wait=D] [partitions=N] [sharded]
//	publish    then a line a record, or a line a run of them:
//	             trip|fare NAME|FROM..TO [partition=N|spread] [pickup=T] [tip=N] [replay=N] [misplaced]
//	             raw trips|fares TEXT
//	             aborted trips|fares
//	run [slow=SIDE] [unfetched=SIDE] [count]    prints each output, or counts them
//	pass D | end-replay N | checkpoint | crash | ledger
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata/scenarios", func(t *testing.T, path string) {
		var w *world
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			args := map[string]string{}
			for _, arg := range d.CmdArgs {
				args[arg.Key] = cmp.Or(strings.Join(arg.Vals, ""), "yes")
			}
			switch d.Cmd {
			case "start":
				config := Config{duration(t, cmp.Or(args["window"], "24h")), duration(t, cmp.Or(args["tip-wait"], "2h")),
					number(t, cmp.Or(args["budget"], "1000")), 1}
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
		value := fmt.Sprintf(`{"medallion":%q,"hack_license":"L","pickup_datetime":%q,"fare_amount":10,"tip_amount":%s}`, name, pickup, cmp.Or(options["tip"], "null"))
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
			lines = append(lines, fmt.Sprintf("%s %s %s at %d/%d: %s", out.Outcome, out.At.Side.Half(), cmp.Or(key.Medallion, "?"), out.At.Partition, out.At.Offset, detail))
			counts[fmt.Sprintf("%s %s: %s", out.Outcome, out.At.Side, detail)]++
			continue
		}
		kind := map[event.OutputKind]string{event.Predicted: "predicted", event.Settled: "settled"}[out.Kind]
		line := kind + " " + out.Ride.Trip.Medallion
		if out.Ride.Settled.Value {
			line += ", tip " + out.Ride.Fare.Tip.String()
		}
		lines = append(lines, line)
		counts[kind]++
	}
	if args["count"] != "" {
		lines = nil
		for _, what := range slices.Sorted(maps.Keys(counts)) {
			lines = append(lines, fmt.Sprintf("%d %s", counts[what], what))
		}
	}
	if w.peak > w.config.Budget {
		lines = append(lines, fmt.Sprintf("a table grew to %d, over the budget", w.peak))
	}
	return cmp.Or(strings.Join(lines, "\n"), "nothing")
}

func (w *world) printLedger() (text string) {
	progress := w.pipeline.Progress()
	for _, side := range event.Sides {
		a := progress.Ledger.Side(side)
		text += fmt.Sprintf("%s: read %d", side, a.Read)
		names := []string{"joined", "settling", "malformed", "duplicate", "unmatched", "waiting"}
		for i, count := range []int64{a.Joined, a.Settling, a.Malformed, a.Duplicate, a.Unmatched, a.Waiting} {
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

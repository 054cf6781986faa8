// Package forget removes a driver's rides from every place in which a pipeline keeps them, and names
// the places that it cannot reach.
//
// Each step leaves a pipeline that can run, and can be done again. The checkpoints and the stream come
// before the sinks, which could otherwise be given the rides once more.
package forget

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/outlog"
)

// Job forgets one driver.
type Job struct {
	Driver event.Driver
	// Remove is set to do it. Otherwise the job only says what it would remove.
	Remove bool
	// Name is that of the pipeline, even if there is none. Pipeline is nil then.
	Name     string
	Pipeline *stream.Pipeline
	StateDir string
	// Lake is an address, or empty for none. Sinks are addresses too, with their passwords.
	Lake  string
	Sinks []string
	// DefaultLakes are those in the data folder, of any pipeline. The job names the ones that it leaves.
	DefaultLakes []string
	// Progress is told how far a stage has got.
	Progress func(stage string, done, total int64)

	places []Place
}

// Place is somewhere that holds rides, and what has become of the driver's.
type Place struct {
	Outcome Outcome
	Name    string
	// Count is of the Things, unless it is negative for not known.
	Count  int64
	Things string
	Note   string
}

// Outcome is what has become of a driver's rides in one place.
type Outcome string

// The outcomes.
const (
	WouldRemove Outcome = "would remove"
	Removed     Outcome = "removed"
	// Missed is for a place that the job could clear if it were run again.
	Missed Outcome = "missed"
	// OutOfReach is for one that only the user can clear.
	OutOfReach Outcome = "out of reach"
)

const notKnown = -1

// command is what the pipeline's lock calls a job.
const command = "tipstream forget"

// ErrNothing means that a job was given no place that holds rides.
var ErrNothing = errors.New("there is no pipeline, lake or sink here to remove rides from")

// Run returns the places that it has dealt with, also after an error. It goes on past a sink that
// fails, which is then among them as [Missed].
func (j *Job) Run(ctx context.Context) (places []Place, err error) {
	work := func(stopped *stream.Stopped) error {
		if err := j.clearPipeline(ctx, stopped); err != nil {
			return err
		}
		j.clearSinks(ctx, stopped.Identity())
		j.showLake(ctx, stopped)
		return nil
	}
	switch {
	case j.Pipeline == nil:
		j.clearSinks(ctx, &state.Identity{})
		if len(j.places) == 0 {
			return nil, ErrNothing
		}
		j.cannotReach("a pipeline", "none named "+j.Name+" was found; if there is one, give its --nats or --data")
	case j.Remove:
		err = j.Pipeline.Maintain(ctx, command, j.StateDir, work)
	default:
		err = j.Pipeline.Inspect(ctx, j.StateDir, work)
	}
	if err != nil {
		return j.places, err
	}
	j.noteOtherLakes()
	j.cannotReach("files", "the files that the rides were read from, and those of --out, sample and rejects list")
	j.cannotReach("copies", "back-ups, logs, other pipelines and lakes, and all that subscribers have kept")
	order := []Outcome{WouldRemove, Removed, Missed, OutOfReach}
	slices.SortStableFunc(j.places, func(a, b Place) int {
		return slices.Index(order, a.Outcome) - slices.Index(order, b.Outcome)
	})
	return j.places, nil
}

func (j *Job) clearPipeline(ctx context.Context, stopped *stream.Stopped) error {
	if stopped.Follows(command) { // NATS deletes a message before it overwrites it, and does neither twice.
		j.cannotReach("NATS's files", "the last forget was killed: if NATS was too, as the embedded one is, "+
			"the bytes of the message that it was erasing stay until the stream drops their file")
	}
	nats, topics := j.Pipeline.NATS, j.Pipeline.Topics()
	rides := &operators.DriversRides{Driver: j.Driver, IDs: map[event.ID]bool{}}
	search := newSearch(nats, stopped.Identity().JoinOn, topics[0] == topics[1], rides)
	search.progress = func(done, total int64) { j.Progress("searching", done, total) }
	if err := search.findNaming(ctx); err != nil {
		return err
	}
	held, err := stopped.Gather(ctx, rides)
	if err != nil {
		return err
	}
	if err := search.findOthers(ctx); err != nil {
		return err
	}
	keptRejects, err := j.clearKeptRejects(ctx, search)
	if err != nil {
		return err
	}
	messages := search.messages()
	if err := j.erase(ctx, stopped, rides, messages); err != nil {
		return err
	}

	output := "the stream " + nats.Stream()
	j.cleared(output, int64(len(messages))-search.rejects, "predictions, settlements and revisions", "")
	j.cleared(output, search.rejects+keptRejects, "rejects", "")
	j.cleared("the state", held.Rides, "rides", "from every checkpoint and --state-dir; of a file's ride the id stays")
	j.cleared("the state", held.Halves, "waiting trips and fares", "the ledger counts them as skipped")
	if j.Driver.Medallion != "" {
		j.cleared("the reports by cab", notKnown, "the cab's rows", "totals that name no cab still count its rides")
	}
	if j.Driver.License != "" {
		j.cleared("the reports by cab", held.Rides, "rides",
			"they have no licences, so rides older than --remember stay in their cabs' counts")
	}
	if err := j.clearBookmarks(ctx); err != nil {
		return err
	}
	return j.noteLeftovers(ctx, topics)
}

// clearKeptRejects repeats a finished search among the rejects that have outlasted the stream, and counts the driver's.
func (j *Job) clearKeptRejects(ctx context.Context, finished *search) (int64, error) {
	kept, err := j.Pipeline.NATS.KeptRejects(ctx)
	if kept == nil {
		return 0, err
	}
	search := *finished
	search.nats, search.onlyRejects = kept, true
	search.naming, search.others, search.rejects = nil, nil, 0
	if err := search.findNaming(ctx); err != nil {
		return 0, err
	}
	if err := search.findOthers(ctx); err != nil || !j.Remove {
		return search.rejects, err
	}
	return search.rejects, outlog.Log{NATS: kept}.Erase(ctx, search.messages(), func() {})
}

func (j *Job) erase(
	ctx context.Context, stopped *stream.Stopped, rides *operators.DriversRides, messages []uint64,
) error {
	if !j.Remove {
		return nil
	}
	var erased int64
	inUse, err := stopped.Erase(ctx, stream.Erasure{Rides: *rides, Messages: messages, Erased: func() {
		erased++
		j.Progress("erasing", erased, int64(len(messages)))
	}})
	for _, folder := range inUse {
		j.missed(folder, "another process is using this part of --state-dir")
	}
	return err
}

func (j *Job) clearBookmarks(ctx context.Context) error {
	if j.Driver.Medallion == "" {
		return nil
	}
	keys, err := j.Pipeline.NATS.CabBookmarks(ctx, j.Driver.Medallion)
	if err != nil || len(keys) == 0 {
		return err
	}
	if j.Remove {
		for _, key := range keys {
			if err := j.Pipeline.NATS.RemoveBookmark(ctx, key); err != nil {
				return fmt.Errorf("removing a subscriber's bookmark: %w", err)
			}
		}
	}
	j.cleared("the bookmarks", int64(len(keys)), "durable subscriptions to the cab", "NATS frees their bytes later")
	return nil
}

// noteLeftovers names what the brokers and the other workers keep.
func (j *Job) noteLeftovers(ctx context.Context, topics [2]string) error {
	j.cannotReach("Kafka: "+strings.Join(slices.Compact(topics[:]), " and "),
		"the records stay until Kafka drops them; those that were read are not read again, but unread ones will be")
	extent, err := j.Pipeline.NATS.Describe(ctx)
	if err != nil {
		return err
	}
	if extent.First > 1 {
		j.cannotReach("NATS's files", "the stream's oldest file may hold messages that were dropped, until it goes too")
	}
	if extent.Replicas > 1 {
		j.cannotReach("NATS's files", "a cluster's log holds recent messages until its next snapshot")
	}
	j.cannotReach("other machines", "each worker's --state-dir is a cache of the old state: delete it")
	return nil
}

func (j *Job) cleared(name string, count int64, things, note string) {
	outcome := WouldRemove
	if j.Remove {
		outcome = Removed
	}
	j.places = append(j.places, Place{Outcome: outcome, Name: name, Count: count, Things: things, Note: note})
}

func (j *Job) missed(name, note string) {
	j.places = append(j.places, Place{Outcome: Missed, Name: name, Count: notKnown, Note: note})
}

func (j *Job) cannotReach(name, note string) {
	j.places = append(j.places, Place{Outcome: OutOfReach, Name: name, Count: notKnown, Note: note})
}

package ingest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

// Plan says which files to send, so that none is counted twice.
type Plan struct {
	// Replay is what has to be sent, or nil if that is nothing.
	Replay *broker.Replay
	// Resumes is set if some of it has been sent before.
	Resumes bool
	// Earlier lists the finished replays that hold the other files.
	Earlier []broker.Replay
	// Skipped gives, for each file, why it is left out, or "".
	Skipped []string
	// LoadedRides counts the rides of the files that are left out because they were loaded before.
	LoadedRides int64
	// OwnZones is set if some row gives a zone beside its coordinates.
	OwnZones bool
	// Keyless is set if some row has a made-up key.
	Keyless bool
}

// Plan compares the files with those of a pipeline's replays. Spent reports
// whether none of a replay's halves is still to be read, or waits for a partner.
func (s *Sorted) Plan(replays []broker.Replay, spent func(*broker.Replay) bool) (*Plan, error) {
	plan := &Plan{Skipped: make([]string, len(s.Files))}
	plan.OwnZones = slices.ContainsFunc(s.Files, func(f File) bool { return f.ownZones })
	plan.Keyless = slices.ContainsFunc(s.Files, func(f File) bool { return f.keyless })
	holder := func(digest uint64, finished bool) int {
		return slices.IndexFunc(replays, func(r broker.Replay) bool {
			return r.Finished.IsZero() != finished && holds(&r, digest)
		})
	}
	isNew := func(f File) bool {
		return slices.ContainsFunc(f.Digests(), func(digest uint64) bool { return holder(digest, true) < 0 })
	}

	fresh, seen := broker.Replay{}, map[uint64]string{}
	var loaded [2]int64
	for i, f := range s.Files {
		digests := f.Digests()
		partner := slices.IndexFunc(s.Files, func(other File) bool {
			return isNew(other) && (f.partners(event.Trips, &other) || f.partners(event.Fares, &other))
		})
		switch done := holder(digests[0], true); {
		case seen[digests[0]] != "" && seen[digests[len(digests)-1]] != "":
			plan.Skipped[i] = "it has the same rows as " + seen[digests[0]]
		case !isNew(f) && partner >= 0 && replays[done].BothSides() && !replays[done].Remembered():
			return nil, fmt.Errorf("%s was loaded with another partner than %s by a release that did not remember rides, "+
				"so they would be counted twice: start afresh with another --name, --data or --lake",
				f.Name, s.Files[partner].Name)
		case !isNew(f) && (partner < 0 || !replays[done].BothSides() && !spent(&replays[done])):
			for _, side := range event.Sides {
				loaded[side] += f.Halves[side]
			}
			plan.Skipped[i] = "it was already loaded on " + replays[done].Finished.Local().Format("2006-01-02 at 15:04")
			for _, digest := range digests {
				if r := replays[holder(digest, true)]; !slices.ContainsFunc(plan.Earlier, func(known broker.Replay) bool { return known.ID == r.ID }) {
					plan.Earlier = append(plan.Earlier, r)
				}
			}
		default: // It is new, or has a new partner that none of its halves is still waiting for.
			sent := broker.ReplayFile{Name: f.Name, Digests: digests, NoMedallion: f.NoMedallion, Unused: f.Unused}
			fresh.Files = append(fresh.Files, sent)
			fresh.Trips, fresh.Fares, fresh.Rejected = fresh.Trips+f.Halves[event.Trips], fresh.Fares+f.Halves[event.Fares], fresh.Rejected+f.Bad
			fresh.ID += event.ReplayID(xxhash.Sum64(fmt.Append(nil, digests)))
		}
		for _, digest := range digests {
			seen[digest] = cmp.Or(seen[digest], f.Name)
		}
	}
	plan.LoadedRides = max(loaded[event.Trips], loaded[event.Fares])
	if len(fresh.Files) == 0 {
		return plan, nil
	}
	plan.Replay = &fresh
	if i := slices.IndexFunc(replays, func(r broker.Replay) bool { return r.ID == fresh.ID }); i >= 0 {
		plan.Replay, plan.Resumes = &replays[i], true
		return plan, nil
	}
	// A replay from a database cannot be finished once a table has changed. The join knows the rides that it has had.
	if slices.ContainsFunc(s.Files, func(f File) bool { return f.changes }) {
		return plan, nil
	}
	for i, f := range s.Files {
		if open := holder(f.Digests()[0], false); open >= 0 && plan.Skipped[i] == "" {
			var names []string
			for _, sent := range replays[open].Files {
				names = append(names, sent.Name)
			}
			return nil, fmt.Errorf("%s is partly sent by a replay that was interrupted: finish that first, by replaying just %s", f.Name, strings.Join(names, " "))
		}
	}
	return plan, nil
}

// Delivered reports whether a finished replay has a file with some digest. One whose
// records Kafka lost before they were read is no longer finished.
func Delivered(replays []broker.Replay, digest uint64) bool {
	return slices.ContainsFunc(replays, func(r broker.Replay) bool { return !r.Finished.IsZero() && holds(&r, digest) })
}

func holds(replay *broker.Replay, digest uint64) bool {
	return slices.ContainsFunc(replay.Files, func(f broker.ReplayFile) bool { return slices.Contains(f.Digests, digest) })
}

// NoteSkipped tells the user of each file that a plan leaves out.
func (s *Sorted) NoteSkipped(plan *Plan, notef func(format string, args ...any)) {
	for i, reason := range plan.Skipped {
		if reason != "" {
			notef("%s is not counted twice: %s", s.Files[i].Name, reason)
		}
	}
}

// Replays returns every replay that holds one of the files.
func (p *Plan) Replays() []broker.Replay {
	if p.Replay == nil {
		return p.Earlier
	}
	return append(slices.Clone(p.Earlier), *p.Replay)
}

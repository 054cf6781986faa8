package stream

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
)

// Change is a kind of change to a pipeline's surroundings, which could lose or split its data.
type Change string

// The kinds of [Change].
const (
	ChangedTopics   Change = "topics"     // they are others, or have lost records that were read
	CompactedTopics Change = "compaction" // they keep only the last record of each key
	ForeignGroup    Change = "group"      // another pipeline has used the consumer group
	ChangedLake     Change = "lake"
	ChangedSinks    Change = "sinks"    // the others
	ChangedSettings Change = "settings" // the waits, the time zone, the key or the mapping
)

// Changes lists every kind of [Change].
var Changes = []Change{ChangedTopics, CompactedTopics, ForeignGroup, ChangedLake, ChangedSinks, ChangedSettings}

// MismatchError means that a worker's surroundings are not those of its pipeline.
type MismatchError struct {
	Change Change
	// What is the difference, Remedy how to undo it, and Outcome what accepting it would do.
	What, Remedy, Outcome string
}

func (e *MismatchError) Error() string {
	return fmt.Sprintf("%s. Either %s, or run once with --accept %s to %s", e.What, e.Remedy, e.Change, e.Outcome)
}

// surroundings is what a worker finds around it.
type surroundings struct {
	names  [2]string // of the topics
	topics broker.Topics
	// compacted names the topics that are or, with policyUnseen, may be.
	compacted    []string
	policyUnseen bool
	// lake is the id of the table at lakePath, or empty if there is none.
	lake, lakePath string
	sinks          []string // in order
	settings       settings
}

// differences holds the surroundings to a pipeline's identity.
func (s *surroundings) differences(identity *state.Identity) []*MismatchError {
	all := []*MismatchError{
		s.otherTopics(identity), s.compaction(identity),
		s.otherLake(identity), s.otherSinks(identity), s.otherSettings(identity),
	}
	return slices.DeleteFunc(all, func(e *MismatchError) bool { return e == nil })
}

func (s *surroundings) otherTopics(identity *state.Identity) *MismatchError {
	e := &MismatchError{
		Change:  ChangedTopics,
		Remedy:  "restore the pipeline's own topics and use their Kafka",
		Outcome: "read these from their start; records of the old ones that were not yet read are lost",
	}
	var changes []string
	for _, side := range event.Sides {
		switch id := s.topics.IDs[side]; {
		case s.topics.Partitions[side] == 0:
			changes = append(changes, fmt.Sprintf("the topic %s no longer exists", s.names[side]))
		case id != identity.Topics[side] && id != "" && identity.Topics[side] != "":
			changes = append(changes, fmt.Sprintf("the topic %s has been made anew (its id is %s, and was %s)",
				s.names[side], id, identity.Topics[side]))
		}
	}
	if s.topics.Cluster != identity.Cluster {
		changes = []string{fmt.Sprintf("this Kafka is the cluster %s, but the pipeline was reading %s",
			s.topics.Cluster, identity.Cluster)}
	}
	if e.What = strings.Join(changes, ", and "); e.What == "" {
		return nil
	}
	return e
}

func (s *surroundings) compaction(identity *state.Identity) *MismatchError {
	for _, topic := range s.compacted {
		if slices.Contains(identity.Compacted, topic) {
			continue
		}
		e := &MismatchError{
			Change: CompactedTopics,
			What: fmt.Sprintf("the topic %s has cleanup.policy=compact, so Kafka keeps only the last record of "+
				"each key, which is one ride for each cab", topic),
			Remedy:  "set its cleanup.policy to delete",
			Outcome: "say that each ride has a key of its own there",
		}
		if s.policyUnseen {
			e.What = fmt.Sprintf("Kafka does not let us see whether the topic %s is compacted, which would lose rides", topic)
			e.Remedy, e.Outcome = "allow DescribeConfigs on both topics", "say that neither is"
		}
		return e
	}
	return nil
}

func (s *surroundings) otherLake(identity *state.Identity) *MismatchError {
	e := &MismatchError{
		Change:  ChangedLake,
		Remedy:  "give every worker that lake with --lake",
		Outcome: "write this one from now on, starting with the rides that the stream still holds",
	}
	switch {
	case s.lakePath == "" && identity.Lake == "", s.lake != "" && s.lake == identity.Lake:
		return nil
	case s.lakePath == "":
		e.What = fmt.Sprintf("the pipeline writes the lake %s, but this worker has --lake off", identity.LakePath)
		e.Outcome = "write no lake from now on"
	case identity.Lake == "":
		e.What = fmt.Sprintf("the pipeline writes no lake, but this worker would write %s", s.lakePath)
		e.Remedy = "give it --lake off"
	case s.lakePath == identity.LakePath:
		e.What = fmt.Sprintf("%s is not the pipeline's lake: it has been deleted or replaced, or this machine "+
			"does not share that folder", s.lakePath)
		e.Remedy = "restore or mount the lake there"
	default:
		e.What = fmt.Sprintf("%s is not the pipeline's lake, which was last at %s", s.lakePath, identity.LakePath)
	}
	return e
}

func (s *surroundings) otherSinks(identity *state.Identity) *MismatchError {
	for _, name := range identity.Sinks {
		if !slices.Contains(s.sinks, name) {
			return &MismatchError{
				Change:  ChangedSinks,
				What:    fmt.Sprintf("the pipeline writes the sink %s, but this worker does not", name),
				Remedy:  "give every worker that --sink",
				Outcome: "write it no more",
			}
		}
	}
	for _, name := range s.sinks {
		if !slices.Contains(identity.Sinks, name) {
			return &MismatchError{
				Change:  ChangedSinks,
				What:    fmt.Sprintf("this worker would write the sink %s, but the pipeline's other workers do not", name),
				Remedy:  "stop them all and start them with that --sink",
				Outcome: "add it now; they then stop until they are given it too",
			}
		}
	}
	return nil
}

// adopt makes the surroundings the pipeline's own.
func (s *surroundings) adopt(identity *state.Identity) {
	if identity.Pipeline == "" {
		identity.Pipeline, identity.FirstTopics = rand.Text(), s.topics.IDs
	}
	for _, side := range event.Sides {
		identity.FirstTopics[side] = cmp.Or(identity.FirstTopics[side], s.topics.IDs[side])
	}
	identity.Cluster, identity.Topics, identity.Compacted = s.topics.Cluster, s.topics.IDs, s.compacted
	identity.Lake, identity.LakePath, identity.Sinks = s.lake, s.lakePath, s.sinks
	s.settings.storeIn(identity)
}

func foreignGroup(name string) *MismatchError {
	return &MismatchError{
		Change: ForeignGroup,
		What: fmt.Sprintf("another pipeline named %q reads these topics, and this NATS does not have its state; "+
			"the two would take each other's shards", name),
		Remedy:  "restore or use that pipeline's NATS, or choose another --name",
		Outcome: "take the name over, if that pipeline is gone for good",
	}
}

package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/stream/broker"
)

// planKafka decides on the topics and the consumer group. The topics go first, since the group
// may have the only record of them.
func (d *Deletion) planKafka(ctx context.Context) error {
	if err := d.dialKafka(ctx); err != nil {
		return fmt.Errorf("%w; if the pipeline's Kafka is gone for good, add --without-kafka", err)
	}
	group, err := d.kafka.GroupOffsets(ctx, d.kafka.Name)
	if err != nil {
		return err
	}
	groups, err := d.kafka.Groups(ctx)
	if err != nil {
		return err
	}
	var made []broker.MadeTopic
	if hasRole(d.pipeline.streams, stateRole) {
		if made, err = d.nats.MadeTopics(ctx); err != nil {
			return err
		}
	}
	isNamesake := func(g broker.GroupOffsets) bool { return g.Group == group.Group }
	groupExists := slices.ContainsFunc(groups, isNamesake)
	if d.ownGroup = groupExists && d.pipeline.owns(group); d.ownGroup {
		made = append(made, group.Made...)
		groups = slices.DeleteFunc(groups, isNamesake)
	}
	if err := d.planTopics(ctx, made, groups); err != nil {
		return err
	}
	if d.ownGroup {
		d.Parts = append(d.Parts, Part{Delete, "group", group.Group, "its offsets in Kafka", d.kafka.DeleteGroup})
	} else if groupExists {
		d.keep("group", group.Group, "another pipeline or program has used it")
	}
	return nil
}

func (d *Deletion) dialKafka(ctx context.Context) (err error) {
	config := d.options.Brokers
	if topics := d.pipeline.Topics; len(topics) > 0 {
		config.TripsTopic, config.FaresTopic = topics[0], topics[len(topics)-1]
	}
	if d.kafka, err = broker.DialKafka(ctx, config); err != nil {
		return err
	}
	cluster, err := d.kafka.DescribeCluster(ctx)
	if own := d.pipeline.identity.Cluster; err == nil && own != "" && cluster.ID != own {
		return fmt.Errorf("this Kafka is the cluster %s, but the pipeline was reading %s: name that one with --kafka",
			cluster.ID, own)
	}
	return err
}

// owns reports whether a group of the pipeline's name has been used by nobody else.
func (p *Pipeline) owns(group broker.GroupOffsets) bool {
	if group.PipelineID != "" && group.PipelineID != p.identity.Pipeline {
		return false
	}
	if !p.hasRun() && len(group.Made) == 0 {
		return false
	}
	return !slices.ContainsFunc(group.Topics, func(topic string) bool { return !slices.Contains(p.Topics, topic) })
}

// allTopics returns the topics that the pipeline reads, and those that its sinks write.
func (p *Pipeline) allTopics() []string {
	topics := slices.Clone(p.Topics)
	for _, name := range p.Sinks {
		if topic, ok := sinkTopic(name); ok {
			topics = append(topics, topic)
		}
	}
	return topics
}

func sinkTopic(sink string) (topic string, ok bool) {
	address, ok := strings.CutPrefix(sink, "kafka:")
	topic, _, _ = strings.Cut(address, "?")
	return topic, ok
}

func (d *Deletion) planTopics(ctx context.Context, made []broker.MadeTopic, otherGroups []broker.GroupOffsets) error {
	names := d.pipeline.allTopics()
	for _, topic := range made {
		names = append(names, topic.Name)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	cluster, err := d.kafka.DescribeCluster(ctx, names...)
	if err != nil {
		return fmt.Errorf("asking Kafka about the topics: %w", err)
	}
	for _, name := range names {
		info, exists := cluster.Topics[name]
		topic := broker.MadeTopic{Name: name, ID: info.ID}
		switch user := d.otherUser(name, otherGroups); {
		case !exists:
		case !slices.Contains(made, topic):
			d.keep("topic", name, "there is no record that the pipeline made it")
		case user != "":
			d.keep("topic", name, user+" uses it")
		case d.options.KeepTopics:
			d.keep("topic", name, "--keep-topics was given")
		default:
			remove := func(ctx context.Context) error { return d.deleteTopic(ctx, topic) }
			d.Parts = append(d.Parts, Part{Delete, "topic", name, "the pipeline made it", remove})
		}
	}
	return nil
}

// otherUser names somebody else who needs a topic. A pipeline on another NATS shows only by its group.
func (d *Deletion) otherUser(topic string, groups []broker.GroupOffsets) string {
	for _, other := range d.others {
		if slices.Contains(other.allTopics(), topic) {
			return "the pipeline " + other.Name
		}
	}
	for _, group := range groups {
		if slices.Contains(group.Topics, topic) {
			return "the consumer group " + group.Group
		}
	}
	return ""
}

func (d *Deletion) deleteTopic(ctx context.Context, topic broker.MadeTopic) error {
	if err := d.kafka.DeleteTopic(ctx, topic); err != nil {
		return fmt.Errorf("%w; --keep-topics leaves it", err)
	}
	return nil
}

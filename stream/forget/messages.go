package forget

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/rejects"
)

// search finds a driver's messages in the output stream. It keeps only their sequences, and the ids of their rides.
type search struct {
	nats     *broker.NATS
	rides    *operators.DriversRides
	byRideID bool // so a message may be of the driver's ride and not name the driver
	mentions mentions
	records  *rejects.Reader
	progress func(done, total int64)
	// onlyRejects is set for the stream of rejects that were kept.
	onlyRejects bool

	// naming holds the messages that name the driver, and others the rest of those of the driver's rides.
	naming, others []uint64
	rejects        int64 // among both

	ride event.Prediction
}

func newSearch(nats *broker.NATS, joinOn decode.JoinKey, oneTopic bool, rides *operators.DriversRides) *search {
	topic := decode.Topic{Mapping: decode.Mapping{JoinOn: joinOn}}
	return &search{
		nats: nats, rides: rides, byRideID: len(joinOn) > 0, mentions: mentionsOf(rides.Driver),
		records: rejects.NewReader([2]decode.Topic{topic, topic}, oneTopic),
	}
}

// messages returns all that were found. Those that name the driver come last, so that a search
// after an interruption still finds the others by them.
func (s *search) messages() []uint64 { return slices.Concat(s.others, s.naming) }

// findNaming finds the messages that name the driver. A ride is the driver's if its last version does.
func (s *search) findNaming(ctx context.Context) error {
	return s.read(ctx, func(message *broker.Message, about subject) {
		if about.namesDriver {
			s.naming = append(s.naming, message.Sequence)
			s.count(about)
		}
		switch {
		case about.isReject || about.id.Null():
		case about.namesDriver:
			s.rides.IDs[about.id] = true
		default:
			delete(s.rides.IDs, about.id)
		}
	})
}

// findOthers finds the rest of the messages of the rides that are known.
func (s *search) findOthers(ctx context.Context) error {
	if !s.byRideID || len(s.rides.IDs) == 0 {
		return nil
	}
	return s.read(ctx, func(message *broker.Message, about subject) {
		if !about.namesDriver && s.rides.IDs[about.id] {
			s.others = append(s.others, message.Sequence)
			s.count(about)
		}
	})
}

func (s *search) count(found subject) {
	if found.isReject {
		s.rejects++
	}
}

// subject is what a message is about.
type subject struct {
	id          event.ID // of its ride, if that can be told
	namesDriver bool
	isReject    bool
}

func (s *search) read(ctx context.Context, see func(*broker.Message, subject)) error {
	extent, err := s.nats.Describe(ctx)
	if err != nil {
		return err
	}
	rejected := s.nats.Subject(broker.Rejects)
	for message, err := range s.nats.Read(ctx, broker.Span{}) {
		switch {
		case err != nil:
			return err
		case message.Subject == rejected, s.onlyRejects:
			see(&message, s.ofReject(ctx, &message))
		case s.isRide(message.Subject):
			see(&message, s.ofRide(&message))
		}
		s.progress(int64(message.Sequence-extent.First), int64(extent.Last-extent.First))
	}
	return nil
}

func (s *search) isRide(subject string) bool {
	tokens := strings.Split(subject, ".")
	return len(tokens) == 3 && broker.Feed(tokens[1]).ByMedallion()
}

func (s *search) ofRide(message *broker.Message) subject {
	driver := s.rides.Driver
	if s.ride.UnmarshalJSON(message.Data) == nil {
		return subject{id: s.ride.ID, namesDriver: driver.Drove(s.ride.Trip.Key)}
	}
	feed := broker.Feed(strings.Split(message.Subject, ".")[1])
	onCabsSubject := driver.Medallion != "" && message.Subject == s.nats.RideSubject(feed, driver.Medallion)
	return subject{namesDriver: onCabsSubject || s.mentions.inText(message.Data)}
}

func (s *search) ofReject(ctx context.Context, message *broker.Message) subject {
	about := subject{isReject: true}
	origin, _ := message.Origin()
	entry := rejects.Entry{Side: min(origin.Receipt.At.Side, event.Fares)}
	if json.Unmarshal(message.Data, &entry.Reject) != nil || entry.Reason == "" {
		about.namesDriver = s.mentions.inText(message.Data)
		return about
	}
	if entry.Reason != event.Malformed {
		if record, err := s.records.Read(ctx, &entry, entry.Value()); err == nil {
			about.id, about.namesDriver = record.Trip.ID(), s.rides.Driver.Drove(record.Trip.Key)
			// The detail of a duplicate gives the ride's own value of each field that differs.
			about.namesDriver = about.namesDriver || s.byRideID && s.mentions.inDifferences(entry.Detail)
			return about
		}
	}
	about.namesDriver = s.mentions.inText([]byte(entry.Record)) || s.mentions.inBinary(entry.RecordBase64)
	return about
}

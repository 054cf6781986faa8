// Package event defines what goes into tipstream and what comes out: the two
// halves of a ride, [Trip] and [Fare], and the [Prediction] or [Reject] that
// answers them.
//
// Each event lists its fields once, as [Columns]. Its JSON, its row in a file
// and its packed form in a checkpoint all follow from that list.
package event

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// Limits on input. An event past one of them is malformed.
const (
	// MaxRecordBytes bounds the JSON of one trip or fare.
	MaxRecordBytes = 1 << 20
	// MaxTextBytes bounds one text field.
	MaxTextBytes = 256
)

// SyntheticPrefix starts the medallion of every generated ride, so that the
// label survives any file or topic that the ride passes through.
const SyntheticPrefix = "SYNTHETIC"

// MadeUpPrefix starts the medallion of a key that only serves to join the halves
// of a ride that has none. Its prediction has a null medallion and licence.
const MadeUpPrefix = "made-up:"

// Side says which half of a ride an event is, and so which topic carries it.
type Side uint8

// The two sides of the join.
const (
	Trips Side = iota
	Fares
)

// Sides lists both sides, for loops.
var Sides = [2]Side{Trips, Fares}

// Other returns the side that holds this side's partners.
func (s Side) Other() Side { return 1 - s }

// String returns "trips" or "fares".
func (s Side) String() string { return s.Half() + "s" }

// Half returns "trip" or "fare".
func (s Side) Half() string { return [2]string{"trip", "fare"}[s] }

// Key is what the halves of one ride share: its medallion, licence and pickup time, or else its RideID.
type Key struct {
	Medallion   string
	HackLicense string
	Pickup      Time
	// RideID is set only in a pipeline that joins on something else than those three. They are then
	// ordinary fields, of which a trip needs the pickup time and a fare none.
	RideID string
}

// Routing returns the text that chooses the ride's partition in Kafka.
func (k Key) Routing() string { return cmp.Or(k.RideID, k.Medallion) }

// Synthetic reports whether the generator made this ride.
func (k Key) Synthetic() bool { return strings.HasPrefix(k.Medallion, SyntheticPrefix) }

// ID returns the first 16 bytes of the SHA-256 of
//
//	<bytes in medallion>:<medallion>|<hack_license>|<pickup_datetime>
//
// A pickup known to lie in the second pass of the hour that the clocks repeat
// has "|2" appended. For a key with a RideID, the text is ride:<ride_id>.
func (k Key) ID() ID {
	if k.RideID != "" {
		sum := sha256.Sum256([]byte("ride:" + k.RideID))
		return ID(sum[:len(ID{})])
	}
	b := make([]byte, 0, 128)
	b = strconv.AppendInt(b, int64(len(k.Medallion)), 10)
	b = append(append(b, ':'), k.Medallion...)
	b = append(append(b, '|'), k.HackLicense...)
	b = k.Pickup.appendWall(append(b, '|'))
	if k.Pickup.Pass() == SecondPass {
		b = append(b, "|2"...)
	}
	sum := sha256.Sum256(b)
	return ID(sum[:len(ID{})])
}

// ID identifies a ride. See [Key.ID].
type ID [16]byte

// String returns the id as 32 hex digits.
func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Null reports whether the id is unset.
func (id *ID) Null() bool { return *id == ID{} }

// AppendTo implements [Value].
func (id *ID) AppendTo(b []byte) []byte { return hex.AppendEncode(b, id[:]) }

// Parse implements [Value].
func (id *ID) Parse(text []byte) error {
	if len(text) == hex.EncodedLen(len(id)) {
		if _, err := hex.Decode(id[:], text); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%s is not 32 hex digits", quote(text))
}

func (id *ID) pack(b []byte) []byte { return append(b, id[:]...) }

func (id *ID) unpack(s string) string { return s[copy(id[:], s):] }

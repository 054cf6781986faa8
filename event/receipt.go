package event

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Receipt is as much of an output as recovery needs to know. It travels in the
// output's headers, as a message id and a verdict.
type Receipt struct {
	Kind     OutputKind
	Outcome  Outcome
	ID       ID       // of a ride
	Revision int64    // of the ride, if Kind is Revised
	At       Position // of a rejected record
	Merged   []Merge  // the later records that a rejected half includes
}

// Merge is a record that changed a half while it waited.
type Merge struct {
	At      Position
	Outcome Outcome // RecordSettling or RecordRevising
}

// OutputKind says what an output is.
type OutputKind uint8

// The kinds of output.
const (
	Predicted OutputKind = iota + 1 // a ride has joined and been scored
	Settled                         // a ride that was predicted earlier has settled
	Rejected                        // a record will not be part of a prediction
	Revised                         // a ride that was predicted earlier has changed
)

// Outcome is what became of a ride's tip, or of a record that did not join.
// Checkpoints hold these numbers.
type Outcome uint8

// The outcomes.
const (
	TipAwaited Outcome = iota
	TipKnown
	TipMissed // the ride settled with a null tip
	RecordMalformed
	RecordDuplicate
	RecordUnmatched
	RecordSettling  // it brought the tip of an earlier fare
	RecordRevising  // it changed an earlier record
	RecordDiffering // a duplicate from a file, with other values than its ride has

	LastOutcome = RecordDiffering
)

var outcomeNames = []string{
	"awaited", "tipped", "untipped", "malformed", "duplicate", "unmatched", "settling", "revising", "differing",
}

// String returns the outcome's name.
func (o Outcome) String() string { return outcomeNames[o] }

// Reason returns what the reject of a record with this outcome says.
func (o Outcome) Reason() Reason {
	if o == RecordDiffering {
		return Duplicate
	}
	return Reason(o.String())
}

// RideReceipt returns the receipt of a prediction, a settlement or a revision.
func RideReceipt(kind OutputKind, ride *Prediction) Receipt {
	receipt := Receipt{Kind: kind, ID: ride.ID}
	if kind == Revised {
		receipt.Revision = ride.Revision.Value
	}
	if ride.Fare.Tip.Valid {
		receipt.Outcome = TipKnown
	} else if ride.Settled.Value {
		receipt.Outcome = TipMissed
	}
	return receipt
}

// Settles reports whether the output is the first to show its ride settled. Each ride has
// one such output.
func (r *Receipt) Settles() bool { return r.Kind != Revised && r.showsSettled() }

// Replaces reports whether the output revises a ride that has settled, and so takes the place
// of an earlier output wherever settled rides are kept.
func (r *Receipt) Replaces() bool { return r.Kind == Revised && r.showsSettled() }

func (r *Receipt) showsSettled() bool { return r.Outcome == TipKnown || r.Outcome == TipMissed }

// MessageID returns an id that is the same each time the output is made:
// p:<ride>, s:<ride>, v:<ride>:<revision> or r:<side>:<partition>:<offset>.
func (r *Receipt) MessageID() string {
	if r.Kind == Rejected {
		return fmt.Sprintf("r:%d:%d:%d", r.At.Side, r.At.Partition, r.At.Offset)
	}
	id := append(make([]byte, 0, 64), " psrv"[r.Kind], ':')
	id = r.ID.AppendTo(id)
	if r.Kind == Revised {
		id = strconv.AppendInt(append(id, ':'), r.Revision, 10)
	}
	return string(id)
}

// revisingMark follows the position of a merged record that brought no tip.
const revisingMark = "~"

// Verdict returns the rest of the receipt, as one word: the outcome, and then
// +<partition>:<offset> for each merged record.
func (r *Receipt) Verdict() string {
	if len(r.Merged) == 0 {
		return r.Outcome.String()
	}
	verdict := []byte(r.Outcome.String())
	for _, merge := range r.Merged {
		verdict = fmt.Appendf(verdict, "+%d:%d", merge.At.Partition, merge.At.Offset)
		if merge.Outcome == RecordRevising {
			verdict = append(verdict, revisingMark...)
		}
	}
	return string(verdict)
}

// ParseReceipt reads what [Receipt.MessageID] and [Receipt.Verdict] wrote.
func ParseReceipt(messageID, verdict string) (Receipt, error) {
	var r Receipt
	err := r.parseMessageID(messageID)
	if err == nil {
		err = r.parseVerdict(verdict)
	}
	if err != nil {
		return Receipt{}, fmt.Errorf("unreadable receipt %q %q: %w", messageID, verdict, err)
	}
	return r, nil
}

func (r *Receipt) parseMessageID(id string) (err error) {
	switch kind, name, _ := strings.Cut(id, ":"); kind {
	case "p":
		r.Kind = Predicted
		return r.ID.Parse([]byte(name))
	case "s":
		r.Kind = Settled
		return r.ID.Parse([]byte(name))
	case "v":
		r.Kind = Revised
		ride, revision, _ := strings.Cut(name, ":")
		if r.Revision, err = strconv.ParseInt(revision, 10, 64); err != nil {
			return err
		}
		return r.ID.Parse([]byte(ride))
	case "r":
		r.Kind = Rejected
		_, err = fmt.Sscanf(name, "%d:%d:%d", &r.At.Side, &r.At.Partition, &r.At.Offset)
		return err
	}
	return errors.New("no output is of that kind")
}

func (r *Receipt) parseVerdict(verdict string) error {
	name, merges, anyMerged := strings.Cut(verdict, "+")
	outcome := slices.Index(outcomeNames, name)
	if outcome < 0 {
		return errors.New("no outcome has that name")
	}
	r.Outcome = Outcome(outcome)
	if !anyMerged {
		return nil
	}
	for text := range strings.SplitSeq(merges, "+") {
		merge := Merge{At: Position{Lane: Lane{Side: r.At.Side}}, Outcome: RecordSettling}
		text, revising := strings.CutSuffix(text, revisingMark)
		if revising {
			merge.Outcome = RecordRevising
		}
		if _, err := fmt.Sscanf(text, "%d:%d", &merge.At.Partition, &merge.At.Offset); err != nil {
			return err
		}
		r.Merged = append(r.Merged, merge)
	}
	return nil
}

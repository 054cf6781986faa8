package event

import (
	"fmt"
	"slices"
	"strings"
)

// Receipt is as much of an output as recovery needs to know. It travels in the
// output's headers, as a message id and a verdict.
type Receipt struct {
	Kind    OutputKind
	Outcome Outcome
	ID      ID       // of a ride
	At      Position // of a rejected record
	Tip     Position // of the tip that a rejected fare includes, if Merged
	Merged  bool
}

// OutputKind says what an output is.
type OutputKind uint8

// The kinds of output.
const (
	Predicted OutputKind = iota + 1 // a ride has joined and been scored
	Settled                         // a ride that was predicted earlier has settled
	Rejected                        // a record will not be part of a prediction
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
	RecordMerged // a tip that left inside the reject of its fare
)

var outcomeNames = []string{"awaited", "tipped", "untipped", "malformed", "duplicate", "unmatched", "merged"}

// String returns the outcome's name.
func (o Outcome) String() string { return outcomeNames[o] }

// RideReceipt returns the receipt of a prediction or a settlement.
func RideReceipt(kind OutputKind, ride *Prediction) Receipt {
	receipt := Receipt{Kind: kind, ID: ride.ID}
	if ride.Fare.Tip.Valid {
		receipt.Outcome = TipKnown
	} else if ride.Settled.Value {
		receipt.Outcome = TipMissed
	}
	return receipt
}

// Settles reports whether the output is the last word on a ride. Each ride has
// one such output.
func (r *Receipt) Settles() bool { return r.Outcome == TipKnown || r.Outcome == TipMissed }

// MessageID returns an id that is the same each time the output is made:
// p:<ride>, s:<ride> or r:<side>:<partition>:<offset>.
func (r *Receipt) MessageID() string {
	if r.Kind == Rejected {
		return fmt.Sprintf("r:%d:%d:%d", r.At.Side, r.At.Partition, r.At.Offset)
	}
	id := append(make([]byte, 0, 34), " ps"[r.Kind], ':')
	return string(r.ID.AppendTo(id))
}

// Verdict returns the rest of the receipt, as one word.
func (r *Receipt) Verdict() string {
	if r.Merged {
		return fmt.Sprintf("%s+%d:%d", r.Outcome, r.Tip.Partition, r.Tip.Offset)
	}
	return r.Outcome.String()
}

// ParseReceipt reads what [Receipt.MessageID] and [Receipt.Verdict] wrote.
func ParseReceipt(messageID, verdict string) (Receipt, error) {
	var r Receipt
	var err error
	switch kind, name, _ := strings.Cut(messageID, ":"); kind {
	case "p":
		r.Kind, err = Predicted, r.ID.Parse([]byte(name))
	case "s":
		r.Kind, err = Settled, r.ID.Parse([]byte(name))
	case "r":
		r.Kind = Rejected
		_, err = fmt.Sscanf(name, "%d:%d:%d", &r.At.Side, &r.At.Partition, &r.At.Offset)
	}
	name, tip, hasTip := strings.Cut(verdict, "+")
	if hasTip && err == nil {
		r.Merged, r.Tip.Side = true, Fares
		_, err = fmt.Sscanf(tip, "%d:%d", &r.Tip.Partition, &r.Tip.Offset)
	}
	outcome := slices.Index(outcomeNames, name)
	if err != nil || r.Kind == 0 || outcome < 0 {
		return Receipt{}, fmt.Errorf("unreadable receipt %q %q", messageID, verdict)
	}
	r.Outcome = Outcome(outcome)
	return r, nil
}

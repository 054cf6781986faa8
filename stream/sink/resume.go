package sink

import "github.com/tipstream/tipstream/stream/broker"

// Resume returns where a sink with some mark goes on: at the mark, unless the stream has lost its tail.
// It is for a sink that can take again what it has.
func (f *Feed) Resume(mark broker.Mark) (broker.Mark, error) {
	if mark.Stamp == 0 {
		return mark, nil
	}
	switch sequence, err := f.Rewind(mark); {
	case err != nil || sequence == mark.Sequence:
		return mark, err
	case sequence > mark.Sequence: // Older messages are in its place, so the sink has read none of this stream.
		return broker.Mark{}, nil
	default:
		return broker.Mark{Sequence: sequence}, nil
	}
}

package event

import "github.com/go-faster/jx"

// predictionPlaces holds the place of each name in [PredictionColumns].
var predictionPlaces = func() map[string]int {
	places := make(map[string]int, len(PredictionColumns))
	for i := range PredictionColumns {
		places[PredictionColumns[i].Name] = i
	}
	return places
}()

// WithNulls turns what [Prediction.AppendSparseJSON] wrote into what [Prediction.AppendJSON] would have.
// It copies values and does not parse them, so the fields of a later release are kept.
// A message that lacks nothing, or is no JSON object, is returned as it is.
func WithNulls(message []byte) []byte {
	values := make([]jx.Raw, len(PredictionColumns))
	type field struct {
		name  string
		value jx.Raw
	}
	var others []field
	lacking := len(values)
	err := jx.DecodeBytes(message).ObjBytes(func(d *jx.Decoder, name []byte) error {
		place, known := predictionPlaces[string(name)]
		value, err := d.Raw()
		if known && values[place] == nil {
			values[place] = value
			lacking--
		} else {
			others = append(others, field{string(name), value})
		}
		return err
	})
	if err != nil || lacking == 0 {
		return message
	}

	var whole jx.Encoder
	whole.Grow(2 * len(message))
	whole.ObjStart()
	for i, value := range values {
		whole.FieldStart(PredictionColumns[i].Name)
		if value == nil {
			whole.Null()
		} else {
			whole.Raw(value)
		}
	}
	for _, other := range others {
		whole.FieldStart(other.name)
		whole.Raw(other.value)
	}
	whole.ObjEnd()
	return whole.Bytes()
}

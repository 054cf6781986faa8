package event_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

func TestARideWithoutItsNullsLosesNothing(t *testing.T) {
	const seed = 18
	random := rand.New(rand.NewPCG(seed, 0))
	texts := []string{"0", "1", "12.50", "true", "2013-01-01 15:11:48", `a":null,"b\`, "é<\n>"}
	for range 200 {
		ride := event.Prediction{ID: event.ID{1}}
		share := random.Float64()
		for i := range event.PredictionColumns {
			if column := &event.PredictionColumns[i]; random.Float64() < share {
				trial := ride
				if column.Set(&trial, []byte(texts[random.IntN(len(texts))])) == nil {
					ride = trial
				}
			}
		}
		if random.IntN(2) == 0 {
			require.NoError(t, event.OwnPredictionColumns.Only("attributes")[0].Set(&ride, []byte(`{"medallion":"x"}`)))
		}
		whole, sparse := ride.AppendJSON(nil), ride.AppendSparseJSON(nil)
		require.Less(t, len(sparse), len(whole), "seed %d", seed)
		require.Equal(t, string(whole), string(event.WithNulls(sparse)), "seed %d", seed)
		require.Equal(t, string(whole), string(event.WithNulls(whole)), "seed %d", seed)

		var fromWhole, fromSparse event.Prediction
		require.Equal(t, fromWhole.UnmarshalJSON(whole), fromSparse.UnmarshalJSON(sparse), "seed %d", seed)
		require.Equal(t, fromWhole, fromSparse, "seed %d", seed)
	}
}

func TestWithNullsKeepsWhatItDoesNotKnow(t *testing.T) {
	filled := string(event.WithNulls([]byte(`{"la\"ter":[1,{"a":2}],"medallion":"7A21"}`)))
	require.True(t, strings.HasPrefix(filled, `{"id":null,"medallion":"7A21","hack_license":null,`), filled)
	require.True(t, strings.HasSuffix(filled, `,"revision":null,"la\"ter":[1,{"a":2}]}`), filled)

	for _, other := range []string{"", "oops", `["id"]`, `{"id":`} {
		require.Equal(t, other, string(event.WithNulls([]byte(other))))
	}
}

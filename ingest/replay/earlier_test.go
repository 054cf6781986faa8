package replay

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/batch"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
)

func TestWhichEarlierModelsWillDo(t *testing.T) {
	const first, second = "learned-1-0123abcd", "learned-2-4567abcd"
	for _, c := range []struct {
		replays []string // the models of each
		asked   string
		pinned  bool
		refused string
	}{
		{replays: []string{"builtin"}, asked: second},
		{replays: []string{"builtin " + first, first}, asked: second},
		{replays: []string{"builtin january"}, asked: "january"},
		{replays: []string{"builtin"}, asked: "january", refused: "builtin"},
		{replays: []string{"january", "builtin"}, asked: "builtin", refused: "january"},
		{replays: []string{"january"}, asked: "january", pinned: true},
		{replays: []string{"builtin january"}, asked: "january", pinned: true, refused: "builtin"},
		{replays: []string{first}, asked: second, pinned: true, refused: first},
	} {
		earlier := newEarlierRides(batch.Recipe{Model: &model.Model{Name: c.asked}, Atlas: &atlas.Atlas{}}, c.pinned)
		var err error
		for i, names := range c.replays {
			for name := range strings.FieldsSeq(names) {
				if err == nil {
					err = earlier.check(event.ReplayID(i+1), &event.Prediction{Model: name})
				}
			}
		}
		if err == nil {
			err = earlier.checkReplays()
		}
		if c.refused == "" {
			assert.NoError(t, err, c)
		} else {
			assert.EqualError(t, err, "scored by the model "+c.refused+" and not by "+c.asked, c)
		}
	}
}

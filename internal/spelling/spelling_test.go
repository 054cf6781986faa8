package spelling

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClosest(t *testing.T) {
	known := []string{"fields", "files", "key", "time_zone"}
	for word, want := range map[string]string{
		"feilds": "fields", "FILES": "files", "file": "files", "kye": "key", "timezone": "time_zone", "zone": "", "": "",
	} {
		assert.Equal(t, want, Closest(word, known), word)
	}
}

package forget

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

func TestADriverIsReadAsInARecord(t *testing.T) {
	driver, err := ParseDriver(" 2.019000002E9\t", "N/A")
	require.NoError(t, err)
	assert.Equal(t, event.Driver{Medallion: "2019000002", License: "N/A"}, driver)
	for _, medallion := range []string{"", " ", "NaN", "\xff", event.MadeUpPrefix + "0"} {
		_, err := ParseDriver(medallion, "")
		assert.Error(t, err, "%q", medallion)
	}
	assert.False(t, event.Driver{License: "1"}.Drove(event.Key{Medallion: event.MadeUpPrefix + "0", HackLicense: "1"}))
}

func TestMentionsInRecordsThatCannotBeRead(t *testing.T) {
	for _, c := range []struct {
		medallion, record string
		found             bool
	}{
		{"7A21", `{"medallion":"7A21","fare_amount":"ten"}`, true},
		{"7A21", `{"cab":{"id":"7a21"}`, true},
		{"7A21", "7A21,D1,yesterday", true},
		{"7A21", `{"medallion":"\u0037A21"}`, true},
		{"7A21", `{"medallion":"7A22","note":"swapped with 7A21"}`, true},
		{"7A21", `{"medallion":"7A210"}`, false},
		{`a"<b`, `[{"medallion":"a\"<b"}]`, true},
		{".*", `{"medallion":"7A21"}`, false},
		{"10", `{"medallion":10.0}`, true},
		{"10", `{"medallion":"11","fare_amount":10}`, false},
		{"10", `{"cab":10}`, true},
	} {
		found := mentionsOf(event.Driver{Medallion: c.medallion}).inText([]byte(c.record))
		assert.Equal(t, c.found, found, "%s in %s", c.medallion, c.record)
	}
	ofLicense := mentionsOf(event.Driver{License: "D1"})
	assert.True(t, ofLicense.inBinary([]byte("\x00\x087A21\x04D1X")))
	assert.False(t, ofLicense.inBinary([]byte("\x00\x087A21\x04D2X")))
	assert.True(t, ofLicense.inDifferences("it is taken for a retry: hack_license is D1, not D2"))
}

package lake

import "strings"

// Fed reports whether any pipeline has committed to the table, which "score" alone may have filled.
func (t *Table) Fed() bool {
	for app := range t.txns {
		if strings.HasPrefix(app, streamApps) {
			return true
		}
	}
	return false
}

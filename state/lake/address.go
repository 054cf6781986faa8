package lake

import (
	"fmt"
	"regexp"
)

// scheme needs two letters, since one is a Windows drive. It needs only one
// slash, since cleaning a path turns "s3://" into "s3:/".
var scheme = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+):[/\\]`)

// CheckPath refuses an address with a scheme, which would be taken for a local folder's name.
func CheckPath(path string) error {
	if match := scheme.FindStringSubmatch(path); match != nil {
		return fmt.Errorf("the lake %s: %s:// addresses are not supported: give --lake the path of a folder",
			path, match[1])
	}
	return nil
}

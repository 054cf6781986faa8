package event

import "strings"

// Driver picks out the rides of one cab or of one licence. With both set, a ride that has either is picked.
type Driver struct {
	Medallion string
	License   string
}

// Drove reports whether a ride with some key is the driver's.
func (d Driver) Drove(key Key) bool {
	if strings.HasPrefix(key.Medallion, MadeUpPrefix) { // Its licence is only a number.
		return false
	}
	return d.Medallion != "" && key.Medallion == d.Medallion || d.License != "" && key.HackLicense == d.License
}

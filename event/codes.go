package event

import "strings"

// Payment types, in the spelling in which they leave.
const (
	Flex     = "FLEX"
	Card     = "CRD"
	Cash     = "CSH"
	NoCharge = "NOC"
	Dispute  = "DIS"
	Unknown  = "UNK"
	Void     = "VOID"
)

// spellings maps each known spelling of a code, also in upper case, to ours.
type spellings map[string]string

// spell builds spellings from groups that each start with ours.
func spell(groups ...[]string) spellings {
	known := spellings{}
	for _, group := range groups {
		for _, spelling := range group {
			known[spelling], known[strings.ToUpper(spelling)] = group[0], group[0]
			if spelling[0] <= '9' {
				known[spelling+".0"] = group[0] // as data frames write it
			}
		}
	}
	return known
}

func (s spellings) find(text []byte) (string, bool) {
	if ours, ok := s[string(text)]; ok {
		return ours, true
	}
	ours, ok := s[strings.ToUpper(string(text))]
	return ours, ok
}

var (
	vendors = spell(
		[]string{"CMT", "1"},
		[]string{"VTS", "2"},
		[]string{"DDS", "3"},
		[]string{"MYLE", "6"},
		[]string{"HELIX", "7"},
	)
	payments = spell(
		[]string{Flex, "0", "flex fare"},
		[]string{Card, "1", "cre", "credit", "card", "credit card"},
		[]string{Cash, "2", "cas", "cash"},
		[]string{NoCharge, "3", "no", "no charge"},
		[]string{Dispute, "4", "dispute"},
		[]string{Unknown, "5", "unknown"},
		[]string{Void, "6", "voided", "voided trip"},
	)
	yesOrNo = spell(
		[]string{"Y", "1", "yes", "true"},
		[]string{"N", "0", "no", "false"},
	)
	cabTypes = spell([]string{"yellow"}, []string{"green"})
)

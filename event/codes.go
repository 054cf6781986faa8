package event

import (
	"strings"
	"unicode"
)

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

// Kinds of cab.
const (
	Yellow  = "yellow"
	Green   = "green"
	ForHire = "for-hire" // Uber, Lyft and the like
)

// spellings maps each known spelling of a code, as it is and as a label, to ours.
type spellings map[string]string

// spell builds spellings from groups that each start with ours.
func spell(groups ...[]string) spellings {
	known := spellings{}
	for _, group := range groups {
		for _, spelling := range group {
			known[spelling], known[label(spelling)] = group[0], group[0]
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
	ours, ok := s[label(string(text))]
	return ours, ok
}

// label evens out the letter case, spaces and punctuation of words. It leaves any other text as it is.
func label(text string) string {
	if text == "" || !unicode.IsLetter(rune(text[0])) {
		return text
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToUpper(r)
		}
		return -1
	}, text)
}

// The labels are those of TLC's data dictionaries, and their usual short forms.
var (
	vendors = spell(
		[]string{"CMT", "1", "Creative Mobile Technologies, LLC", "Creative Mobile Technologies", "Creative Mobile"},
		[]string{"VTS", "2", "VeriFone Inc.", "VeriFone", "VeriFone Transportation Systems", "Curb Mobility, LLC",
			"Curb Mobility", "Curb"},
		[]string{"DDS", "3", "Digital Dispatch Systems"},
		[]string{"MYLE", "6", "Myle Technologies Inc", "Myle Technologies"},
		[]string{"HELIX", "7"},
	)
	payments = spell(
		[]string{Flex, "0", "flex fare", "flex fare trip"},
		[]string{Card, "1", "cre", "credit", "card", "credit card"},
		[]string{Cash, "2", "cas", "cash"},
		[]string{NoCharge, "3", "no", "no charge"},
		[]string{Dispute, "4", "dispute", "disputed"},
		[]string{Unknown, "5", "unknown"},
		[]string{Void, "6", "voided", "voided trip"},
	)
	yesOrNo = spell(
		[]string{"Y", "1", "yes", "true", "store and forward trip"},
		[]string{"N", "0", "no", "false", "not a store and forward trip"},
	)
	cabTypes = spell(
		[]string{Yellow, "yellow cab", "yellow taxi"},
		[]string{Green, "green cab", "green taxi"},
		[]string{ForHire, "fhvhv", "hvfhv", "hvfhs"},
	)

	// numberedCodes are those that leave as numbers, by column.
	numberedCodes = map[string]spellings{
		"rate_code": spell(
			[]string{"1", "standard rate", "standard"},
			[]string{"2", "JFK", "JFK airport"},
			[]string{"3", "Newark", "Newark airport"},
			[]string{"4", "Nassau or Westchester", "Nassau/Westchester"},
			[]string{"5", "negotiated fare", "negotiated"},
			[]string{"6", "group ride", "group"},
			[]string{"99", "null/unknown", "unknown"},
		),
		"trip_type": spell(
			[]string{"1", "street-hail"},
			[]string{"2", "dispatch"},
		),
	}
)

// NumberOfLabel returns the code that a label stands for in a column of numbers, such as 2 for a rate of "JFK".
func NumberOfLabel(column, text string) (code string, ok bool) {
	return numberedCodes[column].find([]byte(text))
}

// CabTypeOf returns the kind of cab that a text names, or "".
func CabTypeOf(text string) string {
	cabType, _ := cabTypes.find([]byte(text))
	return cabType
}

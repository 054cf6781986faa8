package query

import (
	"regexp"
	"slices"
	"strings"
)

// DuckDB shows the tree only of a SELECT, and cannot bind a file that is not there yet. So a statement is scanned,
// just far enough to tell a table's name from a value that looks like one.

var tokenPattern = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|\$\$.*?\$\$|\w+|\S`)

// place is what a token stands for, by where it is.
type place int

const (
	elsewhere    place = iota
	asValue            // in an expression, or as an alias
	asTable            // after FROM, or given to a function that reads files
	asCopyTarget       // after TO
)

// token is a word, a quoted text or a sign.
type token struct {
	start, end int
	text       string // without its quotes
	quote      byte   // or 0
	place      place
}

var (
	tableKeywords = []string{
		"FROM", "JOIN", "TABLE", "DESCRIBE", "SHOW", "SUMMARIZE", "PIVOT", "UNPIVOT", "COPY",
	}
	valueKeywords = []string{"SELECT", "WHERE", "BY", "HAVING", "QUALIFY", "LIMIT", "VALUES"}
	// In these functions FROM is followed by a value.
	fromFunctions = []string{"EXTRACT", "SUBSTRING", "TRIM", "OVERLAY"}
	fileFunction  = regexp.MustCompile(`^(READ_\w+|PARQUET_\w+|SNIFF_CSV|GLOB)$`)
)

// scope is a statement, or what is within one pair of brackets.
type scope struct {
	after  string // the word before the bracket
	clause place  // asTable, asValue or elsewhere
	files  bool   // it is the first argument of a function that reads files
	start  bool   // a table may come next
}

// scan returns a statement's tokens, without its comments.
func scan(statement string) (tokens []token) {
	scopes, previous := []scope{{}}, ""
	for _, span := range tokenPattern.FindAllStringIndex(statement, -1) {
		raw := statement[span[0]:span[1]]
		if strings.HasPrefix(raw, "--") || strings.HasPrefix(raw, "/*") {
			continue
		}
		t, word := token{start: span[0], end: span[1]}, strings.ToUpper(raw)
		t.text, t.quote = unquote(raw)
		s := &scopes[len(scopes)-1]
		t.place = s.placeAfter(previous)
		s.start = false

		switch {
		case word == "(" || word == "[" || word == "{":
			scopes = append(scopes, s.enter(word, previous, t.place))
		case word == ")" || word == "]" || word == "}":
			scopes = scopes[:max(len(scopes)-1, 1)]
		case word == ";":
			scopes = []scope{{}}
		case word == ",":
			s.start, s.files = s.clause == asTable, s.files && s.after == "["
		case word == "FROM" && (previous == "DISTINCT" || slices.Contains(fromFunctions, s.after)):
		case slices.Contains(tableKeywords, word):
			s.clause, s.start = asTable, true
		case slices.Contains(valueKeywords, word):
			s.clause = asValue
		}
		tokens, previous = append(tokens, t), word
	}
	return tokens
}

func (s *scope) placeAfter(previous string) place {
	switch {
	case s.start || s.files:
		return asTable
	case previous == "TO" && s.clause == asTable:
		return asCopyTarget
	case previous == "AS" || s.clause == asValue:
		return asValue
	}
	return elsewhere
}

func (s *scope) enter(bracket, previous string, at place) scope {
	switch {
	case bracket == "[" && s.files:
		return scope{after: bracket, files: true}
	case bracket == "(" && at == asTable && !s.files: // as in FROM (a JOIN b)
		return scope{clause: asTable, start: true}
	case s.clause == asValue:
		return scope{after: previous, clause: asValue}
	}
	return scope{after: previous, files: fileFunction.MatchString(previous)}
}

func unquote(raw string) (text string, quote byte) {
	switch quote := raw[:1]; {
	case len(raw) > 1 && (quote == `'` || quote == `"`):
		return strings.ReplaceAll(raw[1:len(raw)-1], quote+quote, quote), raw[0]
	case len(raw) > 1 && quote == "$":
		return raw[2 : len(raw)-2], '\''
	}
	return raw, 0
}

var namesRides = regexp.MustCompile(`(?i)\brides\b`)

// ReadsRides reports whether a statement may read the view "rides". A column or a file of that name does not count.
func ReadsRides(statement string) bool {
	return slices.ContainsFunc(scan(statement), func(t token) bool {
		if strings.EqualFold(t.text, "rides") {
			return t.place != asValue || t.quote == '\'' // as in information_schema
		}
		return t.place == elsewhere && namesRides.MatchString(t.text) // as in query('FROM rides')
	})
}

// Files returns the quoted names and patterns of the files that a statement reads.
func Files(statement string) (names []string) {
	for _, t := range scan(statement) {
		if t.quote != 0 && t.place == asTable {
			names = append(names, t.text)
		}
	}
	return names
}

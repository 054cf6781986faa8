package inspect

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

const (
	guessed = "# a guess"
	heading = `# A pipeline file, for --config. Under fields, ours are on the left and yours on the right.
# Check each guess, and its unit: amounts are dollars, distances miles, and durations seconds.
`
	zoneReminder = "# time_zone: America/Chicago # unless the rides are New York's\n"
)

// draft adds the guesses and the flags to the present pipeline file, whose own settings and comments stay.
func (in *Inspector) draft(samples []*sample) ([]byte, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(in.File.Text, &document); err != nil {
		return nil, err
	}
	isNew := len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode
	if isNew {
		document = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	root := withoutAliases(document.Content[0])
	document.Content[0] = root

	setText(root, "time_zone", in.Flags.TimeZone, "")
	if key := chooseKey(samples, in.File.JoinOn); len(key) == 1 {
		setText(root, "join_on", key[0], guessed)
	} else {
		setList(root, "join_on", key, guessed)
	}
	for _, side := range event.Sides {
		for _, s := range samples {
			if s.isTopic && !s.undrafted && slices.Contains(s.sides(), side) {
				in.draftTopic(root, side, s)
			}
		}
	}
	if !samples[0].isTopic {
		in.draftMapping(root, "files", guessesOfFiles(samples))
	}

	var text bytes.Buffer
	if isNew {
		text.WriteString(heading)
	}
	if isNew && in.File.TimeZone == "" {
		text.WriteString(zoneReminder)
	}
	if len(root.Content) == 0 {
		return text.Bytes(), nil
	}
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(&document); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return text.Bytes(), err
}

func (in *Inspector) draftTopic(root *yaml.Node, side event.Side, s *sample) {
	section := within(root, side.String())
	setText(section, "topic", s.name, "")
	if s.scope == decode.OfRides && side == event.Fares {
		if !s.known {
			setText(section, "topic", s.name, "# whole rides: what trips says holds here too")
		}
		// What the flags put under trips must not be at odds with this section.
		if in.Flags.Times != "" {
			remove(section, "times")
		}
		if in.Flags.DateOrder != "" {
			remove(section, "date_order")
		}
		return
	}
	setText(section, "format", string(s.format), guessed)
	setList(section, "columns", s.columns, "# give each its name, such as fare_amount")
	in.draftMapping(root, side.String(), s.guesses)
}

func (in *Inspector) draftMapping(root *yaml.Node, section string, guesses []Guess) {
	if in.Flags.Times != "" || in.Flags.DateOrder != "" {
		setText(within(root, section), "times", string(in.Flags.Times), "")
		setText(within(root, section), "date_order", string(in.Flags.DateOrder), "")
	}
	for _, guess := range guesses {
		setText(within(within(root, section), "fields"), guess.Field, guess.Expression, guessed)
	}
}

// guessesOfFiles makes one mapping for all files: a field is the first of their names for it that a file has.
func guessesOfFiles(samples []*sample) (all []Guess) {
	for _, field := range decode.FieldNames(decode.OfRides) {
		var choices []string
		for _, s := range samples {
			at := slices.IndexFunc(s.guesses, func(g Guess) bool { return g.Field == field })
			if at >= 0 && !slices.Contains(choices, s.guesses[at].Expression) {
				choices = append(choices, s.guesses[at].Expression)
			}
		}
		for i, choice := range choices {
			if len(choices) > 1 && strings.Contains(choice, " ") {
				choices[i] = "(" + choice + ")"
			}
		}
		if len(choices) > 0 {
			all = append(all, Guess{field, strings.Join(choices, " ?? ")})
		}
	}
	return all
}

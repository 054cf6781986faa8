//go:build linux

package main

import (
	"errors"
	"fmt"
	"strings"
)

// problems collects the first few of each kind.
type problems map[string][]string

func (p problems) expect(holds bool, kind string, detail any) {
	if !holds {
		p[kind] = append(p[kind], "")
		if len(p[kind]) <= 3 {
			p[kind][len(p[kind])-1] = fmt.Sprintf("%+v", detail)
		}
	}
}

func (p problems) err() (err error) {
	for kind, all := range p {
		examples := strings.Join(all[:min(3, len(all))], "\n\t")
		err = errors.Join(err, fmt.Errorf("%d times %s, such as\n\t%s", len(all), kind, examples))
	}
	return err
}

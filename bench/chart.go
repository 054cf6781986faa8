package main

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// drawChart writes three panels of bars, one bar for each contender.
func drawChart(path string, results []result) error {
	panels := []struct {
		title string
		value func(drained) float64
	}{
		{"Rides a second", func(r drained) float64 { return r.ridesASecond }},
		{"Rides a CPU-second", func(r drained) float64 { return r.ridesACPUSecond() }},
		{"Peak memory, MB (less is better)", func(r drained) float64 { return r.peakMB }},
	}
	const names, panelWidth, longest, top, rowHeight = 170, 240, 165, 44, 28
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d"`+
		` font-family="sans-serif" font-size="13" fill="#222">`+"\n",
		names+len(panels)*panelWidth, top+len(results)*rowHeight+8)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	for row, r := range results {
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n",
			names-10, top+row*rowHeight+14, r.label())
	}
	for i, panel := range panels {
		left, most := names+i*panelWidth, 0.0
		for _, r := range results {
			most = max(most, panel.value(r.drained))
		}
		fmt.Fprintf(&svg, `<text x="%d" y="26" font-weight="bold">%s</text>`+"\n", left, panel.title)
		for row, r := range results {
			colour, width, y := "#9aa3ad", panel.value(r.drained)/most*longest, top+row*rowHeight
			if strings.HasPrefix(r.name, ours) {
				colour = "#d99a00"
			}
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="19" rx="2" fill="%s"/>`, left, y, width, colour)
			fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%s</text>`+"\n",
				float64(left)+width+6, y+14, threeFigures(panel.value(r.drained)))
		}
	}
	return os.WriteFile(path, []byte(svg.String()+"</svg>\n"), 0o666)
}

// threeFigures leaves out the digits that differ from run to run.
func threeFigures(value float64) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", value), 64)
	return humanize.Comma(int64(math.Round(rounded)))
}

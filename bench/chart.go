package main

import (
	"fmt"
	"html"
	"strings"
)

// chart draws a bar for each contender on each workload, in colours that show on light and dark pages.
func chart(workloads []workload, contenders []contender, results [][]figures) string {
	const left, widest, line, gap = 190, 460, 18, 14
	var fastest float64
	for _, result := range results {
		for _, f := range result {
			fastest = max(fastest, f.rate)
		}
	}
	var bars strings.Builder
	y := 34
	for i, w := range workloads {
		fmt.Fprintf(&bars, `<text x="0" y="%d" font-weight="bold">%s</text>`+"\n", y+12, w.name)
		for j, f := range results[i] {
			width, paint := f.rate/fastest*widest, `fill="#8b949e"`
			switch j {
			case 0:
				paint = `fill="#2f81f7"`
			case len(contenders) - 1:
				paint = `fill="none" stroke="#8b949e" stroke-dasharray="3"`
			}
			fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="14" %s/><text x="%.0f" y="%[2]d">%[9]s</text>`+"\n",
				left-8, y+12, html.EscapeString(contenders[j].name), left, y, width, paint, left+width+6, thousands(f.rate))
			y += line
		}
		y += gap
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d" font-family="sans-serif" font-size="13" fill="#768390">
<text x="0" y="16" font-size="15" font-weight="bold">Decisions a second</text>
%s</svg>
`, y, bars.String())
}

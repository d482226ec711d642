package compat

import (
	"fmt"
	"strings"
)

// Markdown renders the table of variables for docs/reference-variables.md.
func Markdown() string {
	var b strings.Builder
	b.WriteString("| Variables | Flag | Notes |\n| --- | --- | --- |\n")
	for _, row := range table {
		flag := "none"
		if row.flag != "" {
			flag = "`--" + row.flag + "`"
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s |\n", strings.Join(row.variables, "`, `"), flag, row.note)
	}
	return b.String()
}

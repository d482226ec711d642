package config

import (
	"fmt"
	"strings"
	"testing"
)

// Each node with a value is compared with its sibling for any value, which here takes its routes from many children.
// Collecting those routes for each comparison would make the allocations grow with the square of the file's size.
func TestRoutesOfTheGeneralSiblingAreCollectedOnce(t *testing.T) {
	allocations := func(count int) float64 {
		var text strings.Builder
		text.WriteString("domain: d\nkeys: {tenant: {from: claim.org}}\ndescriptors:\n  - key: tenant\n    descriptors:\n")
		for i := range count {
			fmt.Fprintf(&text, "      - {key: group, value: g%d, descriptors: [{key: route, value: r, requests: [/r%[1]d], rate_limit: 1/day}]}\n", i)
		}
		for i := range count {
			fmt.Fprintf(&text, "  - {key: tenant, value: t%d, requests: [/*], rate_limit: 1/day}\n", i)
		}
		return testing.AllocsPerRun(1, func() {
			if tree, problems := load(text.String()); tree == nil {
				t.Fatal(problems)
			}
		})
	}
	small := allocations(100)
	large := allocations(1000)
	if large > 12*small {
		t.Errorf("a file 10 times the size takes %.0f allocations in place of %.0f", large, small)
	}
}

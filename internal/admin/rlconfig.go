package admin

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
)

// rlconfig prints the limits in the format of envoyproxy/ratelimit, which Envoy Gateway's egctl parses.
func (o Options) rlconfig(w http.ResponseWriter, _ *http.Request) {
	tree := o.Service.Tree()
	if tree == nil {
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out := bufio.NewWriter(w)
	for _, rule := range tree.Rules {
		levels := []string{rule.Domain.Name}
		for _, node := range rule.Lineage() {
			levels = append(levels, node.ReferenceName())
		}
		name := strings.ReplaceAll(strings.Join(levels, "."), "\n", " ")
		for _, limit := range rule.Limits {
			fmt.Fprintf(out, "%s: unit=%s requests_per_unit=%d, shadow_mode: %t, quota_mode: %t",
				name, strings.ToUpper(limit.Unit.String()), limit.Count, rule.Shadow, rule.Quota)
			if limit.Multiplier > 1 {
				fmt.Fprintf(out, ", unit_multiplier: %d", limit.Multiplier)
			}
			fmt.Fprintln(out)
		}
	}
	_ = out.Flush() // Flush fails only if the client has disconnected.
}

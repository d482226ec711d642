// Command bench measures rls side by side with other rate limit services, on loopback, and prints
// Markdown tables. It reads /proc, so it runs on Linux.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"rls/internal/testenv"
)

type bench struct {
	Suites    []string      `arg:"" optional:"" default:"workloads" enum:"all,workloads,latency,cluster,store,interfaces,envoy,patterns,rules,faults,timeouts,reader,local" help:"Any of ${enum}."`
	Reference string        `type:"existingfile" help:"The binary of envoyproxy/ratelimit. It runs at its defaults, and tuned."`
	Tuning    string        `default:"REDIS_POOL_SIZE=2 GOGC=800 LOCAL_CACHE_SIZE_IN_BYTES=10000000 DISABLE_STATS=true" help:"Its tuning."`
	Peer      []string      `sep:"none" placeholder:"'NAME BINARY VAR=VALUE...'" help:"Any other service that reads its variables."`
	RLS       string        `name:"rls" type:"existingfile" help:"The binary of rls; by default this checkout is built."`
	Only      []string      `placeholder:"WORKLOAD" help:"Of the four workloads, run only these."`
	Rounds    int           `default:"3" help:"Measurements of each figure, of which the median is printed."`
	Length    time.Duration `default:"3s" help:"The length of a measurement."`
	WarmUp    time.Duration `default:"1s" help:"The load before it."`
	Chart     string        `placeholder:"FILE" help:"Draw the four workloads as SVG."`
	Ceiling   bool          `hidden:""`

	// contenders has rls first.
	contenders []contender
	redis      []*testenv.Redis
}

func main() {
	b := new(bench)
	kong.Parse(b, kong.Description("Measure rls side by side with other rate limit services."))
	testenv.Main(func(s *testenv.Session) {
		if b.Ceiling {
			serveNothing(s)
		}
		b.prepare(s)
		for _, suite := range []struct {
			name string
			run  func(*testenv.Session)
		}{
			{"workloads", b.workloads}, {"latency", b.latency}, {"cluster", b.cluster}, {"store", b.store}, {"interfaces", b.interfaces},
			{"envoy", b.envoy}, {"patterns", b.patterns}, {"rules", b.rules}, {"faults", b.faults}, {"timeouts", b.timeouts},
			{"reader", b.reader},
			{"local", b.local},
		} {
			if slices.Contains(b.Suites, suite.name) || slices.Contains(b.Suites, "all") {
				s.Scope(suite.run)
			}
		}
	})
}

func (b *bench) prepare(s *testenv.Session) {
	if b.RLS == "" {
		var err error
		b.RLS, err = testenv.Build(s.TempDir())
		testenv.Must(s, err)
	}
	b.contenders = []contender{{name: "rls", path: b.RLS}}
	if b.Reference != "" {
		reference := contender{name: "reference", path: b.Reference}
		b.contenders = append(b.contenders, reference, reference.with("reference, tuned", strings.Fields(b.Tuning)...))
	}
	for _, peer := range b.Peer {
		words := strings.Fields(peer)
		if len(words) < 2 {
			s.Fatalf("--peer needs a name and a binary")
		}
		b.contenders = append(b.contenders, contender{name: words[0], path: words[1], env: words[2:]})
	}
	b.redis = []*testenv.Redis{testenv.StartRedis(s, testenv.RedisOptions{})}
	fmt.Fprintf(os.Stderr, "Redis %s; medians of %d rounds of %s\n", b.redis[0].Info("redis_version"), b.Rounds, b.Length)
}

func (b *bench) rls() contender { return b.contenders[0] }

func heading(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	row(columns...)
	row(slices.Repeat([]string{"---"}, len(columns))...)
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func names(contenders []contender, before ...string) []string {
	for _, c := range contenders {
		before = append(before, c.name)
	}
	return before
}

// thousands rounds to three digits, which is more than the noise leaves.
func thousands(n float64) string {
	text := fmt.Sprintf("%.0f", number(fmt.Sprintf("%.3g", n)))
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func milliseconds(microseconds float64) string { return fmt.Sprintf("%.2f", microseconds/1000) }

func tenths(n float64) string { return fmt.Sprintf("%.1f", n) }

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"rls/internal/testenv"
)

func (b *bench) workloads(s *testenv.Session) {
	heading("The four workloads", "Workload", "Service", "Decisions/s", "p50 ms", "p99 ms", "CPU µs", "Redis CPU µs", "Keys read in Redis", "Denied", "Peak MiB")
	four := b.selected(spread, edge, hot, flood)
	contenders := append(slices.Clip(b.contenders), ceiling(s))
	results := make([][]figures, len(four))
	for i, w := range four {
		results[i] = b.compareOn(s, contenders, w.overGRPC(), b.redis)
		for j, f := range results[i] {
			requireNoFailures(s, contenders[j], w, f)
			row(w.name, contenders[j].name, thousands(f.rate), milliseconds(f.p50), milliseconds(f.p99),
				tenths(f.cpu), tenths(f.redisCPU), fmt.Sprintf("%.3f", f.redisReads), percent(f.denied), thousands(f.residentMiB))
		}
	}

	columns := []string{"Service"}
	for _, w := range four {
		columns = append(columns, w.name)
	}
	heading("Decisions a second of rls, against", append(columns, "Geometric mean")...)
	for j := 1; j < len(contenders); j++ {
		cells, product := []string{contenders[j].name}, 1.0
		for _, result := range results {
			product *= result[0].rate / result[j].rate
			cells = append(cells, fmt.Sprintf("%.2fx", result[0].rate/result[j].rate))
		}
		row(append(cells, fmt.Sprintf("%.2fx", math.Pow(product, 1/float64(len(four)))))...)
	}
	if b.Chart != "" {
		testenv.WriteFile(s, b.Chart, chart(four, contenders, results))
	}
}

func (b *bench) latency(s *testenv.Session) {
	heading("Latency on edge", "Load", "Service", "p50 ms", "p99 ms", "CPU µs", "Redis CPU µs")
	calls := edge.overGRPC()
	for _, way := range []struct {
		name string
		load load
	}{{"10,000 calls a second", calls.at(10_000)}, {"one call at a time", calls.oneAtATime()}} {
		for i, f := range b.compareOn(s, b.contenders, way.load, b.redis) {
			row(way.name, b.contenders[i].name, milliseconds(f.p50), milliseconds(f.p99), tenths(f.cpu), tenths(f.redisCPU))
		}
	}
}

func (b *bench) cluster(s *testenv.Session) {
	heading("On a Cluster of three", "Workload", "Service", "Decisions/s", "p99 ms", "CPU µs", "Redis CPU µs")
	cluster := testenv.StartCluster(s, testenv.RedisOptions{}, false)
	_, seeds, _ := strings.Cut(cluster.URL(), "://")
	for _, w := range b.selected(spread, edge, hot, flood) {
		for i, f := range b.compareOn(s, b.contenders, w.overGRPC(), cluster.Masters, "REDIS_TYPE=cluster", "REDIS_URL="+seeds) {
			requireNoFailures(s, b.contenders[i], w, f)
			row(w.name, b.contenders[i].name, thousands(f.rate), milliseconds(f.p99), tenths(f.cpu), tenths(f.redisCPU))
		}
	}
}

// selected leaves out the workloads that --only does not name.
func (b *bench) selected(all ...workload) []workload {
	return slices.DeleteFunc(all, func(w workload) bool { return len(b.Only) > 0 && !slices.Contains(b.Only, w.name) })
}

func requireNoFailures(s *testenv.Session, c contender, w workload, f figures) {
	if f.failed > 0 {
		s.Fatalf("%s failed %s of its calls on %s", c.name, percent(f.failed), w.name)
	}
}

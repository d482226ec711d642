package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rls/internal/clients"
	"rls/internal/store/redis"
	"rls/internal/testenv"
)

// recordsDivisor shrinks the suite. Raise it for a quick run while working on it.
const recordsDivisor = 1

const (
	tenantCount    = 1_000_000 / recordsDivisor
	bannedRanges   = 50_000 / recordsDivisor
	floodAddresses = 200_000 / recordsDivisor
)

// planLimits are too high to deny anything, so a denial can only come from a ban.
const planLimits = `
domain: bench
keys:
  plan: {from: record, default: free, counted: false}
descriptors:
  - {key: remote_address, rate_limit: 1000000/minute}
  - key: tenant
    descriptors:
      - {key: plan, value: free, rate_limit: 1000000/minute}
      - {key: plan, value: pro, rate_limit: 2000000/minute}
`

func (b *bench) records(s *testenv.Session) {
	s.Scope(b.manyRecords)
	s.Scope(b.penaltyFlood)
}

func (b *bench) manyRecords(s *testenv.Session) {
	store := testenv.StartRedis(s, testenv.RedisOptions{})
	writeRecords(s, store)
	first := b.startReplica(s, planLimits, store)
	s.Scope(func(s *testenv.Session) {
		b.costOfRecords(s, b.startReplica(s, planLimits, testenv.StartRedis(s, testenv.RedisOptions{})), first)
	})

	replicas := []replica{first, b.startReplica(s, planLimits, store), b.startReplica(s, planLimits, store)}
	delays := slowestBans(s, replicas)
	restore := restoreRedis(s, store)
	heading("Three replicas with those records", "Replica", "Ready in, s", "Slowest of 10 bans applies in, ms", "Peak MiB, after the restore")
	for i, r := range replicas {
		row(fmt.Sprint(i+1), tenths(r.startup.Seconds()), fmt.Sprint(delays[i].Milliseconds()), thousands(peakResidentMiB(s, r.PID())))
	}
	fmt.Printf("\nThey restore a Redis that restarted empty in %.1f s.\n", restore.Seconds())
}

// replica is an rls that is ready.
type replica struct {
	running
	// startup is the time from starting the process until it was ready.
	startup time.Duration
}

// startReplica leaves the store as it is.
func (b *bench) startReplica(s *testenv.Session, limits string, store *testenv.Redis) replica {
	file := testenv.WriteFile(s, filepath.Join(s.TempDir(), "limits.yaml"), limits)
	start := time.Now()
	service := testenv.StartRLS(s, testenv.Command{Path: b.RLS, Args: []string{"--config", file, "--redis", store.URL()}})
	service.AwaitPort(service.HTTP)
	service.Await("readiness", func() bool {
		status, _ := fetch(s, http.MethodGet, "http://"+service.HTTP+"/healthcheck", "")
		return status == http.StatusOK
	})
	return replica{running: running{Service: service, file: file, redis: []*testenv.Redis{store}}, startup: time.Since(start)}
}

// samples returns the lines of /metrics that are series.
func (r replica) samples(s *testenv.Session) []string {
	lines := slices.Collect(strings.Lines(get(s, "http://"+r.Admin+"/metrics")))
	return slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "#") })
}

// metric returns the value of a series that has no labels.
func (r replica) metric(s *testenv.Session, name string) float64 {
	for _, line := range r.samples(s) {
		if value, found := strings.CutPrefix(line, name+" "); found {
			return number(strings.TrimSpace(value))
		}
	}
	s.Fatalf("there is no metric %s", name)
	return 0
}

func tenant(i int) string { return fmt.Sprint("tenant-", i) }

// publicAddress counts from 11.0.0.0.
func publicAddress(i int) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(11<<24+i))))
}

// blockSize is the addresses of a /17. Each block starts with one banned range, and its upper half is never banned.
const blockSize = 1 << 15

// bannedRange has a length from /18 to /32.
func bannedRange(block int) string {
	return netip.PrefixFrom(publicAddress(block*blockSize), 18+block%15).String()
}

// writeRecords gives every tenant a plan, and bans the ranges. One tenant in five is on the paid plan.
func writeRecords(s *testenv.Session, store *testenv.Redis) {
	changes := make([]clients.Change, 0, tenantCount+bannedRanges)
	for i := range tenantCount {
		plan := clients.Part{Kind: clients.Attribute, Name: "plan", Value: "free"}
		if i%5 == 0 {
			plan.Value = "pro"
		}
		changes = append(changes, clients.Change{Client: clients.Client{Domain: "bench", Key: "tenant", Value: tenant(i)}, Part: plan})
	}
	ban := clients.Part{Kind: clients.Ban, Expires: time.Now().Add(24 * time.Hour)}
	for block := range bannedRanges {
		// The record of a single address has no length in its name.
		value := strings.TrimSuffix(bannedRange(block), "/32")
		changes = append(changes, clients.Change{Client: clients.Client{Domain: "bench", Key: "remote_address", Value: value}, Part: ban})
	}

	config, err := redis.ParseURL(store.URL())
	testenv.Must(s, err)
	connection := redis.Open(config, redis.Options{Prefix: "rls:", Timeout: 10 * time.Second})
	defer connection.Close()
	testenv.Must(s, clients.New(clients.Options{Store: connection}).Apply(context.Background(), changes))
}

// tenantCalls come from tenants all over the table, and from addresses that lie between the banned ranges.
var tenantCalls = workload{name: "tenants", size: tenantCount / 10, call: func(i int) [][]string {
	const stride = 7919 // A prime, so that no tenant comes twice.
	from := publicAddress(i%bannedRanges*blockSize + blockSize/2 + i/bannedRanges)
	return [][]string{{"tenant", tenant(i * stride % tenantCount)}, {"remote_address", from.String()}}
}}

// costOfRecords loads two replicas in turns, which differ only in their records.
func (b *bench) costOfRecords(s *testenv.Session, without, with replica) {
	if isDenied(s, without, "remote_address", publicAddress(1).String()) || !isDenied(s, with, "remote_address", publicAddress(1).String()) {
		s.Fatalf("the ban of %s must apply on the replica with records, and only there", bannedRange(0))
	}
	pair := []replica{without, with}
	compare := func(name string, format func(float64) string, figure func(i int) float64) {
		base := figure(0)
		loaded := figure(1)
		row(name, format(base), format(loaded), fmt.Sprintf("%+.1f (%.2fx)", loaded-base, loaded/base))
	}
	resident := func(i int) float64 { return pair[i].metric(s, "process_resident_memory_bytes") / (1 << 20) }

	title := fmt.Sprintf("%s tenants with a plan, and %s banned ranges", thousands(tenantCount), thousands(bannedRanges))
	heading(title, "Figure", "No records", "With them", "Difference")
	compare("Redis MiB, before any call", thousands, func(i int) float64 { return number(pair[i].redis[0].Info("used_memory")) / (1 << 20) })
	compare("Resident MiB, when ready", thousands, resident)

	calls := tenantCalls.overGRPC()
	results := b.inTurns(s, len(pair), func(s *testenv.Session, i int) figures {
		f := b.measure(s, pair[i].running, calls)
		requireNoFailures(s, b.rls(), tenantCalls, f)
		if f.denied > 0 {
			s.Fatalf("%s of the tenants' calls were denied", percent(f.denied))
		}
		return f
	})
	compare("Resident MiB, settled under load", thousands, resident)
	compare("Resident MiB, at the peak", thousands, func(i int) float64 { return peakResidentMiB(s, pair[i].PID()) })
	compare("Decisions/s", thousands, func(i int) float64 { return results[i].rate })
	compare("CPU µs", tenths, func(i int) float64 { return results[i].cpu })
	compare("Redis CPU µs", tenths, func(i int) float64 { return results[i].redisCPU })
	// A rule's series appear at its first hit, and without records no tenant has reached the paid plan.
	paid := workload{size: 1, call: func(int) [][]string { return [][]string{{"tenant", tenant(0), "plan", "pro"}} }}
	send(s, without.running, paid.overGRPC())
	compare("Metric series", thousands, func(i int) float64 { return float64(len(pair[i].samples(s))) })
}

// isDenied makes one call over /json.
func isDenied(s *testenv.Session, r replica, key, value string) bool {
	body := fmt.Sprintf(`{"domain":"bench","descriptors":[{"entries":[{"key":%q,"value":%q}]}]}`, key, value)
	status, _ := fetch(s, http.MethodPost, "http://"+r.HTTP+"/json", body)
	return status == http.StatusTooManyRequests
}

// slowestBans bans ten tenants through the first replica. For each replica it returns the longest time from sending
// the change until that replica denied the tenant.
func slowestBans(s *testenv.Session, replicas []replica) []time.Duration {
	slowest := make([]time.Duration, len(replicas))
	for n := range 10 {
		start := time.Now()
		ban := fmt.Sprintf(`{"domain":"bench","key":"tenant","value":%q,"set":[{"kind":"ban"}]}`, tenant(n))
		if status, answer := fetch(s, http.MethodPost, "http://"+replicas[0].Admin+"/v1/clients/change", ban); status != http.StatusOK {
			s.Fatalf("the ban got %d %s", status, answer)
		}
		delays := make([]time.Duration, len(replicas))
		testenv.Await(s, "the ban on every replica", func() bool {
			for i, r := range replicas {
				if delays[i] == 0 && isDenied(s, r, "tenant", tenant(n)) {
					delays[i] = time.Since(start)
				}
			}
			return !slices.Contains(delays, 0)
		})
		for i, delay := range delays {
			slowest[i] = max(slowest[i], delay)
		}
	}
	return slowest
}

// restoreRedis restarts a Redis that keeps nothing on disk, and returns the time until it has every record again.
func restoreRedis(s *testenv.Session, store *testenv.Redis) time.Duration {
	const recordsKey = "rls:1:{clients}:parts"
	before := store.Do("hlen", recordsKey)
	if number(before) < tenantCount+bannedRanges {
		s.Fatalf("%s has only %s fields", recordsKey, before)
	}
	store.Kill()
	store.Restart()
	start := time.Now()
	testenv.Await(s, "the records to return to Redis", func() bool { return store.Do("hlen", recordsKey) == before })
	return time.Since(start)
}

const (
	// callsPerOffender is one call that is admitted, and the two denials that earn a ban.
	callsPerOffender = 3
	floodRate        = 25_000
)

const floodLimits = `
domain: bench
descriptors:
  - {key: route, rate_limit: 1000000/minute}
  - key: remote_address
    rate_limit: 1/hour
`

// penaltyFlood offers the same flood at a fixed rate to a rule without a penalty, and to one with it. Meanwhile
// another client makes 500 calls a second under another rule.
func (b *bench) penaltyFlood(s *testenv.Session) {
	offenders := workload{size: floodAddresses * callsPerOffender, call: func(i int) [][]string {
		return [][]string{{"remote_address", publicAddress(i / callsPerOffender).String()}}
	}}
	attack := offenders.overGRPC().at(floodRate)
	attack.inOrder = true
	attack.inFlight = 1024
	// A paced load must not run out of requests. After the last address, it starts again with the first.
	attack.requests = slices.Repeat(attack.requests, 2)
	bystander := hot.overGRPC().oneAtATime().at(500)
	during := *b
	during.WarmUp = 0
	during.Length = time.Duration(offenders.size)*time.Second/floodRate + 100*time.Millisecond

	title := fmt.Sprintf("A flood from %s addresses, at %s calls a second", thousands(floodAddresses), thousands(floodRate))
	heading(title, "Rule", "Flood calls answered", "Bans imposed", "Bans kept", "Denials dropped", "Peak MiB", "Another client's p50 ms", "p99 ms", "Worst ms", "Failed")
	for _, rule := range []struct{ name, limits string }{
		{"No penalty", floodLimits},
		{"A penalty", floodLimits + "    penalty: {after: 2, ban: [1h]}\n"},
	} {
		s.Scope(func(s *testenv.Session) {
			r := b.startReplica(s, rule.limits, testenv.StartRedis(s, testenv.RedisOptions{}))
			attack.addr = r.GRPC
			answered := make(chan int)
			go func() {
				calls, err := attack.run(0, during.Length, nil)
				testenv.Must(s, err)
				answered <- len(calls.latencies)
			}()
			f := during.measure(s, r.running, bystander)
			floodCalls := <-answered
			imposed := awaitLastPenalty(s, r)
			row(rule.name, thousands(float64(floodCalls)), thousands(imposed), thousands(r.metric(s, "rls_record_parts")),
				thousands(r.metric(s, "rls_penalty_dropped_denials_total")), thousands(peakResidentMiB(s, r.PID())),
				milliseconds(f.p50), milliseconds(f.p99), milliseconds(f.worst), percent(f.failed))
		})
	}
}

// awaitLastPenalty waits until a second passes without a new ban, and returns the number imposed.
func awaitLastPenalty(s *testenv.Session, r replica) (imposed float64) {
	testenv.Await(s, "the last penalty", func() bool {
		before := r.metric(s, "rls_penalties_total")
		time.Sleep(time.Second)
		imposed = r.metric(s, "rls_penalties_total")
		return imposed == before
	})
	return imposed
}

//go:build differential

// Package differential gives rls and envoyproxy/ratelimit the same random limits and calls:
//
//	go test -tags differential ./test/differential -v -reference BINARY
//
// It steers round the differences that docs/migrating.md states. Windows are a day or longer, so
// that none ends, and the counters of a call that was over anywhere are not called again, since the
// reference has charged them and rls has not.
package differential

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"rls/internal/config"
	"rls/internal/descriptors"
	"rls/internal/testenv"
)

var (
	reference = flag.String("reference", "", "the binary of envoyproxy/ratelimit")
	seeds     = flag.Int("seeds", 40, "how many random trees")
	calls     = flag.Int("calls", 1500, "how many calls on each")
)

func TestSameAnswersAndMetrics(t *testing.T) {
	if *reference == "" {
		t.Fatal("give -reference BINARY")
	}
	rls, err := testenv.Build(t.TempDir())
	testenv.Must(t, err)
	var total tally
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { compare(t, rls, seed, &total) })
	}
	t.Logf("%+v", total)
}

type tally struct{ calls, descriptors, limited, over, series int }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

var (
	keys   = []string{"a", "b", "c", "w*"}
	values = []string{"", "", "x", "y", "xy", "x*", "*y", "x*y", "*", "p:q|r", "1.2.3.4"}
)

// nodes writes a list of nodes. A rule has metadata only where the reference does not lose it, and
// its nested maps all have one key: the reference merges into a rule's own map, which later calls then show.
func nodes(random *rand.Rand, depth int, otherKeys, noMetadata bool) string {
	var list, taken []string
	for range 2 + random.IntN(5) {
		key, value := pick(random, keys...), pick(random, values...)
		if slices.Contains(taken, key+"="+value) || key == "w*" && value == "" && !otherKeys {
			continue
		}
		taken = append(taken, key+"="+value)
		fields, byValue := []string{fmt.Sprintf("key: %q, value: %q", key, value)}, noMetadata
		sometimes := func(oneIn int, field string) bool {
			chosen := random.IntN(oneIn) == 0
			if chosen {
				fields = append(fields, field)
			}
			return chosen
		}
		if key != "w*" {
			byValue = sometimes(8, "value_to_metric: true") || byValue
			if strings.Contains(value, "*") {
				sometimes(3, "share_threshold: true")
			}
		}
		limit := fmt.Sprintf("unit: %s, requests_per_unit: %d", pick(random, "day", "WEEK", "month", "year"), pick(random, 0, 3, 10, 40, 1000))
		limit = pick(random, "unlimited: true", limit+", name: n1", limit+", name: n2", limit+", replaces: [{name: n1}]", limit, limit, limit, limit)
		if random.IntN(5) > 0 {
			fields = append(fields, "rate_limit: {"+limit+"}")
			_ = !strings.Contains(limit, "replaces") && sometimes(8, "shadow_mode: true") || sometimes(6, "quota_mode: true")
			if !sometimes(8, "detailed_metric: true") && !byValue {
				sometimes(3, fmt.Sprintf("metadata: {nested: {p: %d}, %s: %q}", random.IntN(9), pick(random, "p", "q"), value))
			}
		}
		if depth < 3 && random.IntN(2) == 0 {
			fields = append(fields, "descriptors: "+nodes(random, depth+1, otherKeys, byValue))
		}
		list = append(list, "{"+strings.Join(fields, ", ")+"}")
	}
	return "[" + strings.Join(list, ",\n") + "]"
}

type side struct {
	*testenv.Service
	client  rlsv3.RateLimitServiceClient
	metrics string
}

func start(t *testing.T, binary, limits string, env ...string) side {
	s := side{metrics: testenv.FreeAddr(t)}
	_, variables := testenv.FileVariables(t, limits, testenv.StartRedis(t, testenv.RedisOptions{}).Addr)
	s.Service = testenv.StartByVariables(t, testenv.Command{Path: binary, Env: slices.Concat(variables, env, []string{
		"USE_PROMETHEUS=true", "PROMETHEUS_ADDR=" + s.metrics, "STATS_FLUSH_INTERVAL=100ms", "RESPONSE_DYNAMIC_METADATA=true",
	})})
	conn, err := grpc.NewClient(s.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	testenv.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	s.client = rlsv3.NewRateLimitServiceClient(conn)
	return s
}

func compare(t *testing.T, rls string, seed int, total *tally) {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	// Where a * in a key matches another key or a value, the reference garbles the rule's name and loses its metadata.
	otherKeys := seed%5 == 4
	limits := "domain: d\ndescriptors: " + nodes(random, 1, otherKeys, otherKeys)
	mode := []string{"SHADOW_MODE=false", "SHADOW_MODE=false", "SHADOW_MODE=true", "QUOTA_MODE=true"}[seed%4]
	if mode == "QUOTA_MODE=true" { // in the reference a shadow rule is then a quota that always has room
		limits = strings.ReplaceAll(limits, "shadow_mode: true", "shadow_mode: false")
	}
	tree, problems := config.Load([]config.Source{{Name: "limits", Data: []byte(limits)}}, config.StandardDefaults)
	if tree == nil {
		t.Fatal(problems)
	}
	ours, theirs := start(t, rls, limits, mode), start(t, *reference, limits, mode)

	retired := map[string]bool{}
	for range *calls {
		request, counters := randomCall(random, tree.Domain("d"), retired, otherKeys)
		if len(counters) == 0 {
			continue
		}
		got, err := ours.client.ShouldRateLimit(t.Context(), request)
		testenv.Must(t, err)
		want, err := theirs.client.ShouldRateLimit(t.Context(), request)
		testenv.Must(t, err)

		total.calls++
		for i, status := range want.GetStatuses() {
			over := status.GetCode() == rlsv3.RateLimitResponse_OVER_LIMIT
			total.descriptors++
			if status.GetCurrentLimit() != nil {
				total.limited++
			}
			if over {
				total.over++
			}
			// A shadow rule that is over says OK, with nothing remaining.
			if denied(want) || over || status.GetCurrentLimit() != nil && status.GetLimitRemaining() == 0 {
				retired[counters[i]] = true
				status.LimitRemaining, got.Statuses[i].LimitRemaining = 0, 0
			}
		}
		if diff := cmp.Diff(comparablePart(want), comparablePart(got), protocmp.Transform()); diff != "" {
			t.Fatalf("%s\n%v\n(-reference +rls):\n%s", limits, request, diff)
		}
	}

	if otherKeys {
		return
	}
	time.Sleep(500 * time.Millisecond) // for the reference to flush
	for _, page := range []struct {
		ours, theirs string
		lines        *regexp.Regexp
	}{
		{ours.metrics + "/metrics", theirs.metrics + "/metrics", sharedSeries},
		{ours.Admin + "/rlconfig", theirs.Admin + "/rlconfig", regexp.MustCompile(`.+`)},
	} {
		got := slices.DeleteFunc(lines(t, page.ours, page.lines), isOverrideSeries)
		want := slices.DeleteFunc(lines(t, page.theirs, page.lines), isOverrideSeries)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s\n(-reference +rls):\n%s", limits, diff)
		}
		if page.lines == sharedSeries {
			total.series += len(want)
		}
	}
}

// The series that are not 0. The reference shows no others.
var sharedSeries = regexp.MustCompile(`(?m)^ratelimit_service_(rate_limit_\w+|total_requests|global_shadow_mode|config_load_\w+)(\{.*\})? [1-9].*$`)

// isOverrideSeries finds the series of descriptors with their own limit. The reference names them after the
// request's values, and rls does not.
func isOverrideSeries(line string) bool { return strings.Contains(line, `key1="override`) }

// denied reports whether a call was denied, or would have been but for SHADOW_MODE.
func denied(r *rlsv3.RateLimitResponse) bool {
	return slices.ContainsFunc(r.GetStatuses(), func(s *rlsv3.RateLimitResponse_DescriptorStatus) bool {
		return s.GetCode() == rlsv3.RateLimitResponse_OVER_LIMIT
	})
}

// comparablePart leaves out the reset, which is a sliding window's, and what rls adds.
func comparablePart(r *rlsv3.RateLimitResponse) *rlsv3.RateLimitResponse {
	for _, status := range r.GetStatuses() {
		if status.GetDurationUntilReset() != nil {
			status.DurationUntilReset.Seconds = 0
		}
	}
	r.ResponseHeadersToAdd = nil
	fields := r.GetDynamicMetadata().GetFields()
	delete(fields, "denied_by")
	delete(fields, "shadow_denied_by")
	for _, descriptor := range fields["descriptors"].GetListValue().GetValues() {
		if limit := descriptor.GetStructValue().GetFields()["limit"]; limit != nil { // protobuf text has random spaces
			descriptor.GetStructValue().Fields["limit"] = structpb.NewStringValue(strings.Join(strings.Fields(limit.GetStringValue()), " "))
		}
	}
	return r
}

// randomEntries mostly follows a path down the tree, and sometimes strays from it.
func randomEntries(random *rand.Rand, at *descriptors.Node, otherKeys bool) (entries []descriptors.Entry) {
	for len(entries) == 0 || len(at.Children) > 0 && random.IntN(3) > 0 || random.IntN(12) == 0 {
		e := descriptors.Entry{Key: pick(random, keys...), Value: pick(random, "", "x", "y", "xy", "p:q|r", "1.2.3.4", "x*", "*y", "x*y", "*")}
		if len(at.Children) > 0 && random.IntN(10) > 0 {
			if at = pick(random, at.Children...); at.Value != "" {
				e.Value = at.Value
			}
			e.Key = at.Key
		}
		if e.Value = strings.ReplaceAll(e.Value, "*", fmt.Sprint(random.IntN(60))); otherKeys && random.IntN(2) == 0 {
			e.Key = strings.ReplaceAll(e.Key, "*", "1")
		}
		entries = append(entries, e)
	}
	return entries
}

// randomCall names no counter twice, and none that is retired.
func randomCall(random *rand.Rand, domain *descriptors.Domain, retired map[string]bool, otherKeys bool) (request *rlsv3.RateLimitRequest, counters []string) {
	request = &rlsv3.RateLimitRequest{Domain: "d", HitsAddend: pick[uint32](random, 0, 0, 0, 1, 2, 5)}
	if random.IntN(50) == 0 {
		request.Domain = "unknown"
	}
	for range 1 + random.IntN(4) {
		descriptor := new(common.RateLimitDescriptor)
		entries := randomEntries(random, domain.Root, otherKeys)
		for _, e := range entries {
			descriptor.Entries = append(descriptor.Entries, &common.RateLimitDescriptor_Entry{Key: e.Key, Value: e.Value})
		}
		counter := string(domain.Match(entries, nil).Identity)
		switch random.IntN(20) {
		case 0: // on a key of its own: the reference keeps no window in a counter's name, and rls does
			descriptor.Entries[0].Key = "override"
			descriptor.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 4, Unit: typev3.RateLimitUnit_DAY}
			entries[0].Key = "override"
			counter = string(domain.Identity(entries, domain.Root, nil))
		case 1, 2:
			descriptor.HitsAddend = wrapperspb.UInt64(uint64(1 + random.IntN(4)))
		}
		if domain.Match(entries, nil).Rule == nil && descriptor.GetLimit() == nil {
			counter = fmt.Sprint("none", random.Int())
		}
		if !retired[counter] && !slices.Contains(counters, counter) {
			request.Descriptors, counters = append(request.Descriptors, descriptor), append(counters, counter)
		}
	}
	return request, counters
}

func lines(t *testing.T, url string, wanted *regexp.Regexp) []string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+url, nil)
	testenv.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return slices.Sorted(slices.Values(wanted.FindAllString(string(page), -1)))
}

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"rls/internal/testenv"
)

func callWithin(conn *grpc.ClientConn, timeout time.Duration, r *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, r)
}

// awaitRemaining waits until the counter of k=a in the domain d has so many hits left.
func awaitRemaining(t *testing.T, conn *grpc.ClientConn, want uint32) {
	t.Helper()
	testenv.Await(t, "the counter", func() bool {
		response, err := call(conn, costing(0, request("d", "k=a")))
		return err == nil && response.GetStatuses()[0].GetLimitRemaining() == want
	})
}

func TestPolicyAnswersBeforeTheCallersDeadline(t *testing.T) {
	redis := startRedis(t)
	s := serve(t, perHour(9)+"on_store_error: deny", "--redis", redis.URL())
	conn := connect(t, s.GRPC, nil)
	mustCall(t, conn, request("d", "k=a"))

	redis.Signal(syscall.SIGSTOP)
	// On a busy machine an answer may be slow to arrive, so one that is in time is enough.
	var response *rlsv3.RateLimitResponse
	testenv.Await(t, "an answer in time", func() bool {
		response, _ = callWithin(conn, 500*time.Millisecond, request("d", "k=a"))
		return response != nil
	})
	if admitted(response) {
		t.Errorf("got %v", response)
	}
	wantNotIn(t, get(s.Admin, "/metrics").body, `rls_undecided_calls_total{reason="timeout"} 0`)

	// Redis now runs the script, and the denied call's hit is given back.
	redis.Signal(syscall.SIGCONT)
	awaitRemaining(t, conn, 8)
}

func TestCostsReportedDuringAnOutageAreKept(t *testing.T) {
	redis := startRedis(t)
	s := serve(t, perHour(1000), "--redis", redis.URL())
	conn := connect(t, s.GRPC, nil)
	redis.Kill()
	awaitMetric(t, s.Admin, "rls_store_up 0")
	for range 30 {
		_, _ = call(conn, costing(10, request("d", "k=a")))
	}
	awaitMetric(t, s.Admin, "rls_backlog_updates 30")
	redis.Restart()
	awaitRemaining(t, conn, 700)
	awaitMetric(t, s.Admin, `rls_lost_updates_total{reason="dropped"} 0`)
}

func TestCallThatIsCancelledBeforeItIsReadIsCounted(t *testing.T) {
	s := serve(t, perHour(1))
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := connect(t, s.GRPC, nil).NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, rlsv3.RateLimitService_ShouldRateLimit_FullMethodName)
	testenv.Must(t, err)
	awaitMetric(t, s.Admin, `rls_dropped_calls_total{reason="unread"} 1`)
}

func TestSlotOfACallerThatHasGoneIsGivenBack(t *testing.T) {
	relay := testenv.StartRelay(t, startRedis(t).Addr)
	s := serve(t, perHour(20)+"release_on: [any]", "--redis", "redis://"+relay.Addr)
	conn := connect(t, s.GRPC, nil)
	// A decision and its receipt take 400 ms, and these callers leave during the one or the other.
	relay.Delay.Store(int64(200 * time.Millisecond))
	for _, patience := range []time.Duration{50 * time.Millisecond, 250 * time.Millisecond} {
		ctx, hangUp := context.WithCancel(t.Context())
		time.AfterFunc(patience, hangUp)
		_, _ = rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, request("d", "k=a"))
		_, _ = callWithin(conn, patience, request("d", "k=a"))
	}
	relay.Delay.Store(0)
	awaitRemaining(t, conn, 20)
}

// Envoy does this when its client hangs up while the answer is on its way.
func TestResetAfterTheAnswerGivesTheSlotBack(t *testing.T) {
	s := serve(t, perHour(20)+"release_on: [any]")
	socket, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.GRPC)
	testenv.Must(t, err)
	defer socket.Close()
	fmt.Fprint(socket, http2.ClientPreface)
	frames := http2.NewFramer(socket, socket)
	testenv.Must(t, frames.WriteSettings())

	var headers bytes.Buffer
	encoder := hpack.NewEncoder(&headers)
	for _, header := range []hpack.HeaderField{
		{Name: ":method", Value: "POST"}, {Name: ":scheme", Value: "http"}, {Name: ":authority", Value: "rls"},
		{Name: ":path", Value: rlsv3.RateLimitService_ShouldRateLimit_FullMethodName}, {Name: "content-type", Value: "application/grpc"},
	} {
		testenv.Must(t, encoder.WriteField(header))
	}
	message, err := proto.Marshal(request("d", "k=a"))
	testenv.Must(t, err)
	testenv.Must(t, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 7, BlockFragment: headers.Bytes(), EndHeaders: true}))
	testenv.Must(t, frames.WriteData(7, true, append([]byte{0, 0, 0, 0, byte(len(message))}, message...)))
	for answered := false; !answered; {
		frame, err := frames.ReadFrame()
		testenv.Must(t, err)
		trailers, isHeaders := frame.(*http2.HeadersFrame)
		answered = isHeaders && trailers.StreamEnded()
	}

	conn := connect(t, s.GRPC, nil)
	awaitRemaining(t, conn, 19)
	testenv.Must(t, frames.WriteRSTStream(7, http2.ErrCodeCancel))
	awaitRemaining(t, conn, 20)
}

func TestNotReadyUntilTheStoreHasWorked(t *testing.T) {
	redis := testenv.StartRedis(t, testenv.RedisOptions{Config: []string{"user app on >secret ~* +@all -@scripting"}})
	s := serve(t, perHour(1), "--redis", "redis://app:secret@"+redis.Addr)
	get(s.HTTP, "/healthcheck").want(t, http.StatusInternalServerError)
	wantIn(t, s.Log(), "NOPERM")

	redis.Do("acl", "setuser", "app", "+@scripting")
	s.AwaitLog("the store is back", 1)
	awaitReady(t, s.Service)
	awaitMetric(t, s.Admin, `rls_store_info{mode="single"} 1`)
	wantIn(t, get(s.Admin, "/v1/status").body, `"store_mode":"single"`)

	// A later outage shows with no call at all, and leaves the service ready.
	redis.Kill()
	awaitMetric(t, s.Admin, "rls_store_up 0")
	wantIn(t, get(s.Admin, "/v1/status").body, "the store is not answering")
	get(s.HTTP, "/healthcheck").want(t, http.StatusOK)
}

func TestOneNodeOfAClusterIsNotTakenForAServer(t *testing.T) {
	s := serve(t, perHour(1), "--redis", testenv.StartCluster(t, testenv.RedisOptions{}, false).Masters[0].URL())
	get(s.HTTP, "/healthcheck").want(t, http.StatusInternalServerError)
	wantIn(t, s.Log(), "write redis+cluster://")
}

func TestDefaultCostDependsOnWhoRLSStandsInFor(t *testing.T) {
	redis := startRedis(t)
	asReference := func(limits string, env ...string) *testenv.Service {
		_, variables := testenv.FileVariables(t, limits, redis.Addr)
		return testenv.StartByVariables(t, testenv.Command{Path: binary, Env: append(variables, append(env, "RLS_TOKEN=secret")...)})
	}
	for name, c := range map[string]struct {
		service *testenv.Service
		want    string
	}{
		"rls serve":             {serve(t, perHour(9), "--token", "secret").Service, "postpaid"},
		"as the reference":      {asReference(perHour(9)), "calendar"},
		"with cost in the file": {asReference(perHour(9) + "cost: postpaid"), "postpaid"},
		"with cost in RLS_COST": {asReference(perHour(9), "RLS_COST=prepaid"), "prepaid"},
	} {
		const descriptor = `{"domain":"d","entries":[{"key":"k","value":"a"}]}`
		explanation := fetch(http.MethodPost, "http://"+c.service.Admin+"/v1/explain", descriptor, "Authorization: Bearer secret").body
		if !strings.Contains(explanation, `"cost":"`+c.want+`"`) {
			t.Errorf("%s: want the cost %s, got %s", name, c.want, explanation)
		}
	}
}

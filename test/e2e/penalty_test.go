package e2e

import (
	"net/http"
	"strings"
	"testing"

	"rls/internal/testenv"
)

const penaltyLimits = `
domain: d
descriptors:
  - {key: remote_address, rate_limit: 1/hour, penalty: {after: 6, ban: 1h}}
`

// isBanned asks about a descriptor that reaches no rule, so that only a ban can deny it.
func isBanned(s *service, address string) bool {
	return strings.Contains(askJSON(s.HTTP, request("d", "other=x remote_address="+address)).body, `"denied_by":"ban"`)
}

// earnPenalty has each of three replicas deny an address twice, which only together earns a ban.
func earnPenalty(t *testing.T, url, address string) []*service {
	var replicas []*service
	for range 3 {
		replicas = append(replicas, serve(t, penaltyLimits, "--redis", url))
	}
	call := request("d", "remote_address="+address)
	askJSON(replicas[0].HTTP, call).want(t, http.StatusOK)
	for _, s := range append(replicas, replicas...) {
		askJSON(s.HTTP, call).want(t, http.StatusTooManyRequests, `"denied_by":"remote_address"`)
	}
	for _, s := range replicas {
		s.Await("the ban", func() bool { return isBanned(s, address) })
	}
	return replicas
}

func TestPenaltyCountsOverAllReplicas(t *testing.T) {
	earnPenalty(t, testenv.StartSentinel(t, testenv.RedisOptions{}, "").URL(), "192.0.2.1")
	earnPenalty(t, testenv.StartCluster(t, testenv.RedisOptions{}, false).URL(), "192.0.2.1")
}

func TestBanOutlivesARedisThatComesBackEmpty(t *testing.T) {
	const address = "192.0.2.1"
	redis := startRedis(t)
	replicas := earnPenalty(t, redis.URL(), address)

	redis.Kill()
	awaitMetric(t, replicas[0].Admin, "rls_records_up 0")
	late := serve(t, penaltyLimits, "--redis", redis.URL())
	get(late.HTTP, "/healthcheck").want(t, http.StatusInternalServerError)
	if !isBanned(replicas[0], address) {
		t.Error("the ban does not apply while Redis is down")
	}

	redis.Restart()
	late.Await("the ban", func() bool { return isBanned(late, address) })
	for _, s := range replicas {
		s.Kill()
	}
	if !isBanned(serve(t, penaltyLimits, "--redis", redis.URL()), address) {
		t.Error("a new replica serves before it has the records")
	}
}

func TestRedisWithoutTheRightsForRecordsStillCounts(t *testing.T) {
	const acl = "user rls on >p ~rls:* +evalsha +eval +time +mget +set +psetex +del +info +select"
	redis := testenv.StartRedis(t, testenv.RedisOptions{Password: "root", Config: []string{acl}})
	s := serve(t, penaltyLimits, "--redis", "redis://rls:p@"+redis.Addr)
	get(s.HTTP, "/healthcheck").want(t, http.StatusOK)
	if got := countAdmitted(t, connect(t, s.GRPC, nil), 9, request("d", "remote_address=192.0.2.1")); got != 1 {
		t.Errorf("%d calls were admitted, want 1", got)
	}
	wantIn(t, s.Log(), "penalties do not work with this Redis", "lacks +hget")
	awaitMetric(t, s.Admin, "rls_penalty_dropped_denials_total 8")
}

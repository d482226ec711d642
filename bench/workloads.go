package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// limits uses only fields that every peer knows.
const limits = `
domain: bench
descriptors:
  - {key: remote_address, rate_limit: {unit: minute, requests_per_unit: 100}}
  - key: route
    rate_limit: {unit: minute, requests_per_unit: 1000000000}
    descriptors:
      - {key: user, rate_limit: {unit: hour, requests_per_unit: 1000}}
  - key: login
    descriptors:
      - {key: remote_address, rate_limit: {unit: day, requests_per_unit: 10}}
  - {key: item, rate_limit: {unit: minute, requests_per_unit: 1000000}}
`

// workload is a population of calls.
type workload struct {
	name string
	size int
	call func(i int) [][]string // descriptors, each as key, value, key, value
}

func address(i int) string { return fmt.Sprintf("100.%d.%d.%d", 64+i>>16, i>>8&255, i&255) }

var (
	spread = workload{"spread", 100_000, func(i int) [][]string { return [][]string{{"remote_address", address(i)}} }}
	edge   = workload{"edge", 100_000, func(i int) [][]string {
		route := fmt.Sprint("route", i%10)
		return [][]string{{"remote_address", address(i)}, {"route", route, "user", fmt.Sprint("user", i%50_000)}, {"route", route}}
	}}
	hot   = workload{"hot", 1, func(int) [][]string { return [][]string{{"route", "search"}} }}
	flood = workload{"flood", 100, func(i int) [][]string { return [][]string{{"login", "login", "remote_address", address(i)}} }}
)

func manyDescriptors(n int) workload {
	return workload{fmt.Sprint(n, " descriptors a call"), 5000, func(i int) (call [][]string) {
		random := rand.New(rand.NewPCG(2, uint64(i)))
		for range n {
			call = append(call, []string{"item", fmt.Sprint(random.IntN(100_000))})
		}
		return call
	}}
}

func longValues(size int) workload {
	return workload{fmt.Sprint("values of ", size, " bytes"), 2000, func(i int) [][]string {
		return [][]string{{"item", fmt.Sprintf("%08d", i) + strings.Repeat("x", size-8)}}
	}}
}

func (w workload) request(i int) *rlsv3.RateLimitRequest {
	request := &rlsv3.RateLimitRequest{Domain: "bench"}
	for _, words := range w.call(i) {
		descriptor := new(common.RateLimitDescriptor)
		for ; len(words) > 0; words = words[2:] {
			descriptor.Entries = append(descriptor.Entries, &common.RateLimitDescriptor_Entry{Key: words[0], Value: words[1]})
		}
		request.Descriptors = append(request.Descriptors, descriptor)
	}
	return request
}

// overGRPC is the workload on 4 connections, with 64 calls in flight on each.
func (w workload) overGRPC() load {
	l := load{conns: 4, inFlight: 64}
	for i := range w.size {
		message, _ := proto.Marshal(w.request(i)) // its texts are ASCII
		l.requests = append(l.requests, append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...))
	}
	return l
}

// overJSON is the workload on 64 connections.
func (w workload) overJSON() load {
	l := load{http: true, conns: 1, inFlight: 64}
	for i := range w.size {
		body, _ := protojson.Marshal(w.request(i))
		l.requests = append(l.requests, post("/json", string(body)))
	}
	return l
}

func post(path, body string) []byte {
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
}

func (l load) oneAtATime() load {
	l.conns, l.inFlight = 1, 1
	return l
}

func (l load) at(rate int) load {
	l.rate, l.inFlight = rate, 256
	return l
}

package wire

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"rls/internal/descriptors"
	"rls/internal/service"
)

func encode(t testing.TB, json string) []byte {
	t.Helper()
	var request rlsv3.RateLimitRequest
	if err := protojson.Unmarshal([]byte(json), &request); err != nil {
		t.Fatal(err)
	}
	data, _ := proto.Marshal(&request)
	return data
}

func fromGenerated(r *rlsv3.RateLimitRequest) service.Request {
	request := service.Request{Domain: r.GetDomain(), Hits: r.GetHitsAddend()}
	for _, d := range r.GetDescriptors() {
		limit := d.GetLimit()
		desc := service.Descriptor{
			HasOverride: limit != nil, HasHits: d.GetHitsAddend() != nil, Hits: d.GetHitsAddend().GetValue(), Refund: d.GetIsNegativeHits(),
			Override: descriptors.Limit{Count: uint64(limit.GetRequestsPerUnit()), Unit: descriptors.Unit(min(uint32(limit.GetUnit()), 255)), Multiplier: 1},
		}
		if limit.GetUnitMultiplier() != nil {
			desc.Override.Multiplier = limit.GetUnitMultiplier().GetValue()
		}
		for _, e := range d.GetEntries() {
			desc.Entries = append(desc.Entries, descriptors.Entry{Key: e.GetKey(), Value: e.GetValue()})
		}
		request.Descriptors = append(request.Descriptors, desc)
	}
	return request
}

// The decoder must agree with the generated code, except on invalid UTF-8 and on oversized requests.
func FuzzDecode(f *testing.F) {
	f.Add(encode(f, `{"domain":"d","hitsAddend":3,"descriptors":[{},{"entries":[{"key":"k","value":"v"},{"key":"e"}],"hitsAddend":0},
		{"limit":{"requestsPerUnit":5,"unit":"HOUR","unitMultiplier":2},"hitsAddend":"18446744073709551615","isNegativeHits":true}]}`))
	f.Add([]byte("\x12\x08\x12\x02\x1a\x00\x12\x02\x08\x01\x7b\x7c")) // This has a limit that occurs twice, and a protobuf group.
	f.Fuzz(func(t *testing.T, data []byte) {
		var d Decoder
		var generated rlsv3.RateLimitRequest
		err := d.Decode(data)
		generatedErr := proto.Unmarshal(data, &generated)
		if errors.Is(err, errTooMany) || generatedErr != nil && strings.Contains(generatedErr.Error(), "UTF-8") {
			return
		}
		if (err == nil) != (generatedErr == nil) {
			t.Fatalf("our error is %v, and protobuf's %v", err, generatedErr)
		}
		for i := range d.Request.Descriptors {
			if desc := &d.Request.Descriptors[i]; len(desc.Entries) == 0 {
				desc.Entries = nil
			}
		}
		if want := fromGenerated(&generated); err == nil && !reflect.DeepEqual(d.Request, want) {
			t.Fatalf("got %+v, want %+v", d.Request, want)
		}
	})
}

func TestValuesMayBeAnyBytes(t *testing.T) {
	data := encode(t, `{"domain":"d","descriptors":[{"entries":[{"key":"k","value":"@@"}]}]}`)
	data = []byte(strings.Replace(string(data), "@@", "\xff\x00", 1))
	var d Decoder
	if err := d.Decode(data); err != nil {
		t.Fatal(err)
	}
	clear(data) // The request must not refer to the input.
	if got, want := d.Request.Descriptors[0].Entries[0].Value, "\xff\x00"; got != want {
		t.Errorf("got the value %q, want %q", got, want)
	}
}

func TestTooManyAreRefusedWhileTheyAreRead(t *testing.T) {
	var d Decoder
	if err := d.Decode([]byte(strings.Repeat("\x12\x00", service.MaxDescriptors))); err != nil {
		t.Error(err)
	}
	if err := d.Decode([]byte(strings.Repeat("\x12\x00", 2<<20))); !errors.Is(err, errTooMany) {
		t.Errorf("too many descriptors: got the error %v, want %v", err, errTooMany)
	}
	if got := len(d.Request.Descriptors); got > service.MaxDescriptors+1 {
		t.Errorf("decoded %d descriptors before stopping, want at most %d", got, service.MaxDescriptors+1)
	}
	if err := d.Decode([]byte("\x12\x80\x80\x80\x01" + strings.Repeat("\x0a\x00", 1<<20))); !errors.Is(err, errTooMany) {
		t.Errorf("too many entries: decoded %d and got the error %v, want %v", len(d.entries), err, errTooMany)
	}
}

func TestAppendAnswer(t *testing.T) {
	long := strings.Repeat("n", 20_000)
	extra, _ := structpb.NewStruct(map[string]any{"domain": "d"})
	data, err := AppendAnswer(nil, &service.Answer{
		OverLimit: true,
		Statuses: []service.Status{
			{},
			{Remaining: math.MaxUint32},
			{Limit: &descriptors.Limit{Count: 30e9, Unit: descriptors.Week, Multiplier: 1, Name: long}, Remaining: 29e9, Reset: 7},
			{Over: true, Limit: &descriptors.Limit{Count: 5, Unit: descriptors.Minute, Multiplier: 10}},
			{Limit: &descriptors.Limit{Count: 5, Unit: descriptors.Second, Multiplier: 60}},
		},
		Headers: []descriptors.Header{{Name: "Retry-After", Value: "3"}},
		Body:    "no", DeniedBy: "a\xff", ReleaseToken: "t", Metadata: extra,
	})
	if err != nil {
		t.Fatal(err)
	}
	var got, want rlsv3.RateLimitResponse
	if err := proto.Unmarshal(data, &got); err != nil {
		t.Fatalf("the answer is not valid protobuf: %v", err)
	}
	err = protojson.Unmarshal([]byte(`{"overallCode":"OVER_LIMIT","statuses":[
		{"code":"OK"},
		{"code":"OK","limitRemaining":4294967295},
		{"code":"OK","currentLimit":{"name":"`+long+`","requestsPerUnit":4294967295,"unit":"WEEK"},"limitRemaining":4294967295,"durationUntilReset":"7s"},
		{"code":"OVER_LIMIT","currentLimit":{"requestsPerUnit":5},"durationUntilReset":"0s"},
		{"code":"OK","currentLimit":{"requestsPerUnit":5,"unit":"MINUTE"},"durationUntilReset":"0s"}],
		"responseHeadersToAdd":[{"key":"Retry-After","value":"3"}],"rawBody":"bm8=",
		"dynamicMetadata":{"denied_by":"a`+string(utf8.RuneError)+`","release_token":"t","domain":"d"}}`), &want)
	if err != nil {
		t.Fatalf("the expected answer is not valid: %v", err)
	}
	if !proto.Equal(&got, &want) {
		t.Errorf("got %.2000v, want %.2000v", &got, &want)
	}
}

func BenchmarkDecode(b *testing.B) {
	request := &rlsv3.RateLimitRequest{Domain: "edge"}
	for range 3 {
		entries := []*common.RateLimitDescriptor_Entry{{Key: "route", Value: "login"}, {Key: "remote_address", Value: "192.0.2.1"}}
		request.Descriptors = append(request.Descriptors, &common.RateLimitDescriptor{Entries: entries})
	}
	data, err := proto.Marshal(request)
	if err != nil {
		b.Fatal(err)
	}
	var decoder Decoder
	for b.Loop() {
		if err := decoder.Decode(data); err != nil {
			b.Fatal(err)
		}
	}
}

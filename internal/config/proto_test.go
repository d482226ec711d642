package config

import (
	"strings"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

func decodeRoute(t *testing.T, text string) (*routev3.Route, *ProtoReader) {
	t.Helper()
	docs, problems := ReadDocuments(Source{Name: "route.yaml", Data: []byte(text)})
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	route := new(routev3.Route)
	reader := NewProtoReader("unknown", new(routev3.FilterConfig))
	reader.Decode(docs[0], route)
	return route, reader
}

func TestProtoReaderAcceptsEnvoysSpellings(t *testing.T) {
	const filterConfig = "type.googleapis.com/envoy.config.route.v3.FilterConfig"
	for written, canonical := range map[string]string{
		`{requestHeadersToRemove: a}`:                                `{"request_headers_to_remove": ["a"]}`,
		`{request_headers_to_remove: [[a], null, b]}`:                `{"request_headers_to_remove": ["a", "b"]}`,
		`{match: {case_sensitive: "No"}}`:                            `{"match": {"case_sensitive": false}}`,
		`{match: {case_sensitive: {value: on}}}`:                     `{"match": {"case_sensitive": true}}`,
		`{direct_response: {status: "2e2"}}`:                         `{"direct_response": {"status": 200}}`,
		`{direct_response: {status: 0xc8}}`:                          `{"direct_response": {"status": 200}}`,
		`{route: {priority: high, timeout: 1.5s}}`:                   `{"route": {"priority": "HIGH", "timeout": "1.5s"}}`,
		`{route: {priority: 1, timeout: {seconds: 2}}}`:              `{"route": {"priority": "HIGH", "timeout": "2s"}}`,
		`{name: 1.5, !ignore anchors: [a]}`:                          `{"name": "1.5"}`,
		`{"name": "\ud83d\ude00 \\ud83d\\ude00"}`:                    `{"name": "😀 \\ud83d\\ude00"}`,
		`{metadata: {filter_metadata: {m: {a: 1, b: "1", c: yes}}}}`: `{"metadata": {"filter_metadata": {"m": {"a": 1, "b": "1", "c": true}}}}`,
		`{typed_per_filter_config: {f: {"@type": x/xds.type.v3.TypedStruct, type_url: ` + filterConfig + `, value: {disabled: true}}}}`: `{"typed_per_filter_config": {"f": {"@type": "` + filterConfig + `", "disabled": true}}}`,
	} {
		want := new(routev3.Route)
		if err := protojson.Unmarshal([]byte(canonical), want); err != nil {
			t.Fatal(err)
		}
		got, reader := decodeRoute(t, written)
		if !proto.Equal(got, want) || len(reader.Problems()) > 0 {
			t.Errorf("%s gives %v, want %v\n%s", written, got, want, reader.Problems())
		}
	}
}

func TestProtoReaderReportsMistakes(t *testing.T) {
	for written, want := range map[string]string{
		`{nme: a}`:                               `1:2: warning: Route has no field "nme", so it was not checked; did you mean name?`,
		`{route: {priority: hihg}}`:              `1:20: warning: priority has no value "hihg"`,
		`{name: 5}`:                              `1:8: name must be text, but Envoy reads 5 as a number`,
		`{name: [a]}`:                            `1:8: name must be text, not a list`,
		`{match: /a}`:                            `1:9: match must be a mapping`,
		`{direct_response: {status: -1}}`:        `1:28: status must be a whole number`,
		`{route: {}, redirect: {}}`:              `1:13: redirect cannot be given together with route`,
		`{typed_per_filter_config: {f: {a: b}}}`: `1:31: f does not name its type`,
	} {
		_, reader := decodeRoute(t, written)
		if got := reader.Problems(); len(got) != 1 || !strings.Contains(got.String(), want) {
			t.Errorf("%s gives %s, want %s", written, got, want)
		}
	}
}

func TestProtoReaderKeepsPositions(t *testing.T) {
	route, reader := decodeRoute(t, "match:\n  prefix: /\n  caseSensitive: false\n")
	for field, want := range map[string]string{"case_sensitive": "route.yaml:3:18", "headers": "route.yaml:2:3"} {
		if got := reader.FieldAt(route.GetMatch(), field).String(); got != want {
			t.Errorf("%s is at %s, want %s", field, got, want)
		}
	}
}

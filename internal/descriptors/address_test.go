package descriptors_test

import (
	"bytes"
	"testing"
)

func TestIPv6FormsOfAnIPv4Client(t *testing.T) {
	d := compile(t, "descriptors: [{key: remote_address, rate_limit: *l}]").Domain("d")
	identity := func(address string) []byte { return d.Match(entries("remote_address="+address), nil).Identity }
	for address, isSameClient := range map[string]bool{
		"64:ff9b::192.0.2.45":                  true,
		"64:ff9b:1:abcd::192.0.2.45":           true,
		"::ffff:0:192.0.2.45":                  true,
		"::192.0.2.45":                         true,
		"2002:c000:22d:1234::1":                true,
		"2001:0:4136:e378:8000:63bf:3fff:fdd2": true,
		"64:ff9b::192.0.2.46":                  false,
		"64:ff9b:1:0:c0:2:c000:22d":            false,
		"2001:db8::5efe:192.0.2.45":            false,
		"2001:db8::192.0.2.45":                 false,
	} {
		if got := bytes.Equal(identity(address), identity("192.0.2.45")); got != isSameClient {
			t.Errorf("%s shares the counter of 192.0.2.45: %t, want %t", address, got, isSameClient)
		}
	}
	if got := d.KeyType("remote_address").Normalize("::1"); got != "::1" {
		t.Errorf("::1 is read as %s", got)
	}
}

func TestRulesForIPv6FormsStillApply(t *testing.T) {
	d := compile(t, `
descriptors:
  - {key: remote_address, value: 192.0.2.0/24, rate_limit: *l}
  - {key: remote_address, value: "2002::/16", share_threshold: true, rate_limit: *l}
  - {key: remote_address, value: "::/1", rate_limit: *l}
  - {key: by_pattern, descriptors: [{key: remote_address, value: "64:ff9b:*", rate_limit: *l}]}`).Domain("d")
	for descriptor, want := range map[string]string{
		"remote_address=64:ff9b::192.0.2.1":              "192.0.2.0/24",
		"remote_address=2002:c000:201::1":                "2002::/16",
		"remote_address=64:ff9b::198.51.100.1":           "::/1",
		"by_pattern=x remote_address=64:ff9b::192.0.2.1": "64:ff9b:*",
	} {
		if m := d.Match(entries(descriptor), nil); m.Rule == nil || m.Rule.Value != want {
			t.Errorf("%s reaches %+v, want %s", descriptor, m.Rule.Info(), want)
		}
	}
	one := d.Match(entries("remote_address=2002:c000:201::1"), nil).Identity
	another := d.Match(entries("remote_address=2002:c633:6401::1"), nil).Identity
	if !bytes.Equal(one, another) {
		t.Error("two clients in a range with share_threshold have different counters")
	}
}

func TestEachAddressCountsBelowANarrowRange(t *testing.T) {
	d := compile(t, `
x-each: &each [{key: remote_address, rate_limit: *l}]
descriptors:
  - {key: masked, value: "2001:db8:1::/64", descriptors: *each}
  - {key: masked, value: "2001:db8:1::/120", descriptors: *each}
  - {key: masked, value: "2001:db8:1::/48", descriptors: *each}
  - {key: masked, value: "invert:2001:db8:1::/64", descriptors: *each}
  - {key: masked, value: "2001:db8:2::/64", descriptors: *each}`).Domain("d")
	for masked, wantShared := range map[string]bool{
		"2001:db8:1::/64": false, "2001:db8:1::/120": false,
		"2001:db8:1::/48": true, "invert:2001:db8:1::/64": true, "2001:db8:2::/64": true,
	} {
		first := entries("masked=" + masked + " remote_address=2001:db8:1::1")
		one := d.Match(first, nil)
		another := d.Match(entries("masked="+masked+" remote_address=2001:db8:1::2"), nil)
		if got := bytes.Equal(one.Identity, another.Identity); got != wantShared {
			t.Errorf("below %s, two addresses of one /64 share a counter: %t, want %t", masked, got, wantShared)
		}
		if !bytes.Equal(d.Identity(first, one.Last, nil), one.Identity) {
			t.Errorf("below %s, a descriptor with its own limit has another counter than the rule", masked)
		}
	}
}

package descriptors

import (
	"net/netip"
	"strings"
	"testing"
)

const someoneHash = "72497f475e4f76d0b28f57c73a084ece576d170874eba3ee2609d9afe4b71aab"

func TestRead(t *testing.T) {
	twoHops := KeyType{Kind: IP, TrustedHops: 2}
	for _, c := range []struct {
		keyType   KeyType
		want      string
		spellings []string
	}{
		{DefaultIP, "192.0.2.1", []string{"192.0.2.1:443", " 192.0.2.1 ", "::ffff:192.0.2.1", "[::FFFF:c000:201]:80", "198.51.100.9, 192.0.2.1"}},
		{DefaultIP, "2001:db8::1", []string{"2001:DB8:0::1", "[2001:db8::1]", "[2001:db8::1]:443", "2001:db8::1%2", "\xff,2001:db8::1"}},
		{twoHops, "192.0.2.1", []string{"192.0.2.1,10.0.0.1", "spoofed, 192.0.2.1:9, 10.0.0.1", twoHops.AsSent("192.0.2.1")}},
		{KeyType{Kind: Wallet}, "0x" + strings.Repeat("ab", 20), []string{"0X" + strings.Repeat("Ab", 20), " 0x" + strings.Repeat("AB", 20)}},
		{KeyType{Kind: Wallet}, "7EcDhSYGxXyscszYEp35KHN8vvw3svAuLKTzXwCFLtV", []string{"7EcDhSYGxXyscszYEp35KHN8vvw3svAuLKTzXwCFLtV"}},
		{KeyType{Kind: Email}, someoneHash, []string{"someone@example.com", " SomeOne@Example.COM\n", strings.ToUpper(someoneHash)}},
		{KeyType{Kind: Path}, "/api/login", []string{
			"/API/Login/", "/api/login?a=/b", "/api/login#x", "//api//login", "/api/%6Cogin", "/api%2flogin", `/api\login`,
			"/api;v=1/login;%zz", "/x/../api/./login", "/api/x/%2e%2e/login", "/../api/login",
		}},
		{KeyType{Kind: Path}, "/a\xff", []string{"/A\xff", "/a%ff"}},
	} {
		for _, spelling := range c.spellings {
			if got := c.keyType.Read(spelling); got != c.want {
				t.Errorf("%s reads %q as %q, want %q", c.keyType.Kind, spelling, got, c.want)
			}
		}
	}
	if twoHops.read("192.0.2.1").addr.IsValid() {
		t.Error("a list that is too short was read")
	}
}

func FuzzKeyTypes(f *testing.F) {
	for _, seed := range []string{"[::1]:80", "a, 192.0.2.1", "/A/%2e%2e/b;c?d", "0xAB", " A@B ", "\xff"} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, value, added string) {
		for _, keyType := range []KeyType{DefaultIP, {Kind: Wallet}, {Kind: Email}} {
			if once := keyType.Read(value); keyType.Read(once) != once {
				t.Errorf("%s reads %q as %q, and that as %q", keyType.Kind, value, once, keyType.Read(once))
			}
		}
		if addr := DefaultIP.read(value).addr; addr.Is4In6() || addr.Zone() != "" || addr != DefaultIP.read(added+","+value).addr {
			t.Errorf("what a client puts before %q changes its address, or that is %v", value, addr)
		}
		if addr, err := netip.ParseAddr(value); err == nil && addr.Zone() == "" && DefaultIP.read(value).addr != addr.Unmap() {
			t.Errorf("the address %q is misread", value)
		}
		path := readPath("/" + value)
		if readPath("/"+value+"?"+added) != path || readPath("//"+value) != path || strings.Contains(path+"/", "/../") || path != lower(path) {
			t.Errorf("the path %q is read as %q", value, path)
		}
	})
}

func TestReleaseOnCovers(t *testing.T) {
	for _, c := range []struct {
		on              ReleaseOn
		status, details string
		want            bool
	}{
		{"404,5xx", "404", "", true}, {"404,5xx", "503", "via_upstream", true}, {"404,5xx", "400", "", false},
		{"5xx", "504", "response_timeout", false}, {"5xx", "", "", false}, {"5xx", "5xx", "", false}, {"5xx", "5000", "", false},
		{ReleaseAlways, "", "downstream_remote_disconnect", true},
	} {
		if c.on.Covers(c.status, c.details) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

package descriptors

import (
	"net/netip"
	"strings"
	"testing"
)

const someoneHash = "72497f475e4f76d0b28f57c73a084ece576d170874eba3ee2609d9afe4b71aab"

func TestNormalize(t *testing.T) {
	twoHops := KeyType{Kind: IP, TrustedHops: 2}
	for _, c := range []struct {
		keyType KeyType
		want    string
		inputs  []string
	}{
		{keyType: DefaultIP, want: "192.0.2.1", inputs: []string{"192.0.2.1:443", " 192.0.2.1 ", "::ffff:192.0.2.1", "[::FFFF:c000:201]:80", "198.51.100.9, 192.0.2.1"}},
		{keyType: DefaultIP, want: "2001:db8::1", inputs: []string{"2001:DB8:0::1", "[2001:db8::1]", "[2001:db8::1]:443", "2001:db8::1%2", "\xff,2001:db8::1"}},
		{keyType: twoHops, want: "192.0.2.1", inputs: []string{"192.0.2.1,10.0.0.1", "spoofed, 192.0.2.1:9, 10.0.0.1", twoHops.AsSent("192.0.2.1")}},
		{keyType: KeyType{Kind: Wallet}, want: "0x" + strings.Repeat("ab", 20), inputs: []string{"0X" + strings.Repeat("Ab", 20), " 0x" + strings.Repeat("AB", 20)}},
		{keyType: KeyType{Kind: Wallet}, want: "7EcDhSYGxXyscszYEp35KHN8vvw3svAuLKTzXwCFLtV", inputs: []string{"7EcDhSYGxXyscszYEp35KHN8vvw3svAuLKTzXwCFLtV"}},
		{keyType: KeyType{Kind: Email}, want: someoneHash, inputs: []string{"someone@example.com", " SomeOne@Example.COM\n", strings.ToUpper(someoneHash)}},
		{keyType: KeyType{Kind: Path}, want: "/api/login", inputs: []string{
			"/API/Login/", "/api/login?a=/b", "/api/login#x", "//api//login", "/api/%6Cogin", "/api%2flogin", `/api\login`,
			"/api;v=1/login;%zz", "/x/../api/./login", "/api/x/%2e%2e/login", "/../api/login",
		}},
		{keyType: KeyType{Kind: Path}, want: "/a\xff", inputs: []string{"/A\xff", "/a%ff"}},
	} {
		for _, input := range c.inputs {
			if got := c.keyType.Normalize(input); got != c.want {
				t.Errorf("%s reads %q as %q, want %q", c.keyType.Kind, input, got, c.want)
			}
		}
	}
	if twoHops.normalize("192.0.2.1").addr.IsValid() {
		t.Error("a list that is too short was read")
	}
}

func FuzzKeyTypes(f *testing.F) {
	for _, seed := range []string{"[::1]:80", "a, 192.0.2.1", "/A/%2e%2e/b;c?d", "0xAB", " A@B ", "\xff"} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, value, added string) {
		for _, keyType := range []KeyType{DefaultIP, {Kind: Wallet}, {Kind: Email}} {
			if once := keyType.Normalize(value); keyType.Normalize(once) != once {
				t.Errorf("%s reads %q as %q, and that as %q", keyType.Kind, value, once, keyType.Normalize(once))
			}
		}
		addr := DefaultIP.normalize(value).addr
		if addr.Is4In6() {
			t.Errorf("%q is read as the IPv4-mapped address %v", value, addr)
		}
		if addr.Zone() != "" {
			t.Errorf("%q keeps its zone: %v", value, addr)
		}
		if got := DefaultIP.normalize(added + "," + value).addr; got != addr {
			t.Errorf("putting %q before %q changes the address from %v to %v", added, value, addr, got)
		}
		if parsed, err := netip.ParseAddr(value); err == nil && parsed.Zone() == "" && addr != parsed.Unmap() {
			t.Errorf("the address %q is read as %v", value, addr)
		}

		path := normalizePath("/" + value)
		if got := normalizePath("/" + value + "?" + added); got != path {
			t.Errorf("the query %q changes the path from %q to %q", added, path, got)
		}
		if got := normalizePath("//" + value); got != path {
			t.Errorf("a second leading slash changes the path from %q to %q", path, got)
		}
		if strings.Contains(path+"/", "/../") {
			t.Errorf("the path %q keeps a .. segment: %q", value, path)
		}
		if path != lowerCase(path) {
			t.Errorf("the path %q keeps upper case: %q", value, path)
		}
	})
}

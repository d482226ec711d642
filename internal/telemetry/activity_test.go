package telemetry

import (
	"fmt"
	"testing"

	"rls/internal/descriptors"
)

var testDomain = descriptors.NewDomain("d", descriptors.Position{}, &descriptors.DefaultSettings)

func deny(a *Activity, client int) {
	a.Denied([16]byte{byte(client), byte(client >> 8), byte(client >> 16)}, testDomain, []descriptors.Entry{{Key: "client", Value: fmt.Sprint(client)}})
}

func TestClientDeniedMostStandsOutOfACrowd(t *testing.T) {
	var a Activity
	for i := range 400_000 {
		deny(&a, i%2*i) // Every other denial goes to client 0.
	}
	top := a.MostDenied(1)[0]
	if top.Entries[0].Value != "0" {
		t.Errorf("the most denied client is %s, want 0", top.Entries[0].Value)
	}
	if top.Count < 100_000 || top.Count > 300_000 {
		t.Errorf("its count is %d, want 100,000 to 300,000", top.Count)
	}
}

// BenchmarkDenied measures what the status page adds to a denied call. A call that a rule admits pays nothing.
func BenchmarkDenied(b *testing.B) {
	var a Activity
	entries := []descriptors.Entry{{Key: "route", Value: "login"}, {Key: "remote_address", Value: "192.0.2.1"}}
	for i := 0; b.Loop(); i++ {
		a.Denied([16]byte{byte(i), byte(i >> 8)}, testDomain, entries)
	}
}

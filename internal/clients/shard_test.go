package clients

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// The hashes are few, so that values collide.
func TestShardAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 1))
	var s shard
	model := map[string]packed{}
	for step := range 20_000 {
		n := random.IntN(300)
		value, hash := fmt.Sprint("v", n), uint32(n%97)
		if got := s.get(hash, value); got != model[value] {
			t.Fatalf("step %d: %s is %q, want %q", step, value, got, model[value])
		}
		if random.IntN(3) == 0 {
			delete(model, value)
		} else {
			model[value] = packed(fmt.Sprint(value, "\nban\t", step))
		}
		s.put(hash, value, model[value])
	}
	if got, want := slices.Sorted(slices.Values(s.records())), slices.Sorted(maps.Values(model)); !slices.Equal(got, want) {
		t.Errorf("the records are %q, want %q", got, want)
	}
	if len(s.text) > 20_000 || len(s.slots) > 1024 {
		t.Errorf("%d records take %d bytes and %d slots", len(model), len(s.text), len(s.slots))
	}
}

package bodyreader

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

func clientNumber(n int) netip.Prefix { return clientOf(fmt.Sprintf("10.0.%d.%d", n/256, n%256)) }

func beginWait(t *testing.T, ws *waits, client netip.Prefix) context.Context {
	ctx, end := ws.begin(t.Context(), client)
	t.Cleanup(end)
	return ctx
}

func wantEnded(t *testing.T, contexts []context.Context, cause error, want int) {
	t.Helper()
	synctest.Wait()
	got := 0
	for _, ctx := range contexts {
		if errors.Is(context.Cause(ctx), cause) {
			got++
		}
	}
	if got != want {
		t.Errorf("%d waits ended with %q, want %d", got, cause, want)
	}
}

func TestOneClientDisplacesOnlyItsOwnWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ws := newWaits(maxWaits, maxWaitsPerClient)
		other := []context.Context{beginWait(t, ws, clientNumber(0))}
		var own []context.Context
		for range 1024 {
			own = append(own, beginWait(t, ws, clientNumber(1)))
		}
		wantEnded(t, own[:1024-maxWaitsPerClient], errClientFull, 1024-maxWaitsPerClient)
		wantEnded(t, own, nil, maxWaitsPerClient)

		time.Sleep(slowAfter)
		wantEnded(t, own, nil, maxSlowWaitsPerClient)
		wantEnded(t, other, nil, 1)

		time.Sleep(bodyTimeout - slowAfter)
		wantEnded(t, own, errTimeout, maxSlowWaitsPerClient)
		wantEnded(t, other, errTimeout, 1)
	})
}

func TestManyClientsDisplaceTheOldestWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ws := newWaits(maxWaits, maxWaitsPerClient)
		var all []context.Context
		for n := range 1024 {
			all = append(all, beginWait(t, ws, clientNumber(n)))
		}
		wantEnded(t, all[:1024-maxWaits], errFull, 1024-maxWaits)
		wantEnded(t, all, nil, maxWaits)
		time.Sleep(slowAfter)
		wantEnded(t, all, nil, maxSlowWaits)
	})
}

func TestEndedWaitsLeaveNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ws := newWaits(maxWaits, maxWaitsPerClient)
		_, end := ws.begin(t.Context(), clientNumber(1))
		time.Sleep(2 * slowAfter)
		end()
		for _, queue := range []waitQueue{ws.all, ws.slow} {
			if len(queue.waits) > 0 || len(queue.perClient) > 0 {
				t.Errorf("a queue still holds %+v", queue)
			}
		}
	})
}

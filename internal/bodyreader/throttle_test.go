package bodyreader

import (
	"errors"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const megabyte = 1 << 20

// admitAll returns how many messages of a megabyte are admitted while none is released.
func admitAll(t *testing.T, th *throttle, clients ...netip.Prefix) (admitted int) {
	for _, client := range clients {
		if _, err := th.admit(t.Context(), client, megabyte); err == nil {
			admitted++
		} else if !errors.Is(err, errBusy) {
			t.Errorf("got %v, want %v", err, errBusy)
		}
	}
	return admitted
}

func TestThrottleBoundsBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th := newThrottle()
		one := clientNumber(0)
		own := admitAll(t, th, one, one, one, one)
		if own*megabyte != maxBytesPerClient {
			t.Errorf("one client got %d megabytes, want %d", own, maxBytesPerClient/megabyte)
		}
		var others []netip.Prefix
		for n := range 20 {
			others = append(others, clientNumber(1+n))
		}
		if total := own + admitAll(t, th, others...); total*megabyte != maxBytes {
			t.Errorf("all clients got %d megabytes, want %d", total, maxBytes/megabyte)
		}
		if _, err := th.admit(t.Context(), one, smallMessageSize); err != nil {
			t.Errorf("a small message got %v", err)
		}
	})
}

func TestThrottleBoundsItsQueue(t *testing.T) {
	for want, clientOfMessage := range map[int64]func(int) netip.Prefix{
		maxQueued:          clientNumber,
		maxQueuedPerClient: func(int) netip.Prefix { return clientNumber(0) },
	} {
		synctest.Test(t, func(t *testing.T) {
			th := newThrottle()
			var queued atomic.Int64
			var messages sync.WaitGroup
			for n := range 400 {
				messages.Go(func() {
					queued.Add(1)
					defer queued.Add(-1)
					admitAll(t, th, clientOfMessage(n))
				})
				synctest.Wait()
			}
			if got := queued.Load(); got != want {
				t.Errorf("%d messages wait, want %d", got, want)
			}
			messages.Wait()
		})
	}
}

func TestThrottleBoundsTheShareOfCPU(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	synctest.Test(t, func(t *testing.T) {
		const length, cost = time.Minute, 20 * time.Millisecond
		th := newThrottle()
		var parsing time.Duration
		for start := time.Now(); time.Since(start) < length; parsing += cost {
			release, err := th.admit(t.Context(), clientNumber(0), megabyte)
			if err != nil {
				t.Fatal(err)
			}
			th.run(megabyte, func() { time.Sleep(cost) })
			release()
		}
		if share := parsing.Seconds() / (2 * length.Seconds()); share < cpuShare-0.01 || share > cpuShare+0.01 {
			t.Errorf("parsing took %.3f of two cores, want %v", share, cpuShare)
		}
	})
}

package telemetry

import (
	"sync"
	"sync/atomic"
)

// BodyReader counts what the body reader waits for and what it refuses. The zero value is ready to use.
type BodyReader struct {
	// Awaited is the number of requests whose body has not been read yet.
	Awaited atomic.Int64

	mu      sync.Mutex
	refused map[string]uint64
}

// AddRefused counts requests that the body reader answered itself. The reason must be one of a fixed set. A count
// of 0 makes its series exist.
func (b *BodyReader) AddRefused(reason string, count uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refused == nil {
		b.refused = map[string]uint64{}
	}
	b.refused[reason] += count
}

func (b *BodyReader) collect(out sink) {
	out.gauge(desc("rls_body_reader_awaited_bodies", "Requests whose body the body reader is waiting for."), float64(b.Awaited.Load()))
	refused := desc("rls_body_reader_refused_total", "Requests that the body reader refused.", "reason")
	b.mu.Lock()
	defer b.mu.Unlock()
	for reason, count := range b.refused {
		out.counter(refused, count, reason)
	}
}

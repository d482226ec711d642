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

// CountRefused counts a request that the body reader answered itself. The reason must be one of a fixed set.
func (b *BodyReader) CountRefused(reason string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refused == nil {
		b.refused = map[string]uint64{}
	}
	b.refused[reason]++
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

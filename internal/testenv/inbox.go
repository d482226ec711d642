package testenv

import (
	"strings"
	"sync"
)

// Inbox is text that can be read while it is written: a log, or what a stand-in server receives.
type Inbox struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Inbox) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Inbox) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Count is how often a text has come.
func (b *Inbox) Count(text string) int { return strings.Count(b.String(), text) }

// Await waits until each of the texts has come.
func (b *Inbox) Await(o Owner, texts ...string) {
	o.Helper()
	for _, text := range texts {
		Await(o, text, func() bool { return b.Count(text) > 0 })
	}
}

package embedded

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"

	"rls/internal/store"
)

// Scripts implements [store.ScriptRunner] inside this process. Its keys end with it. The zero value is ready to use.
type Scripts struct {
	mu     sync.Mutex
	engine *engine
	closed bool
}

// RunScript implements [store.ScriptRunner]. It ignores the context, because the script would run on anyway.
func (s *Scripts) RunScript(_ context.Context, script *store.Script, args []string) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	if s.engine == nil {
		s.engine = newEngine()
	}
	return redis.NewScript(script.Source).Run(context.Background(), s.engine.client, script.Keys, args).StringSlice()
}

// Close ends the store.
func (s *Scripts) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.engine != nil {
		s.engine.close()
	}
}

package redis

import (
	"context"
	"errors"
	"regexp"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"rls/internal/limiter/script"
	"rls/internal/store"
)

// detectTopology sets the store's mode. The keys must have passed a probe just now.
//
// The per-key mode is not atomic, so a passing error must not lead to it. A refusal is believed
// only if it comes several times in a row, while the server passes a probe in between.
func (s *Store) detectTopology(ctx context.Context, keys []probeKey) error {
	const refusalsNeeded = 3
	mode, err := s.askMode(ctx, keys)
	for refusals := 1; err == nil && mode == store.PerKey && s.Mode() != store.PerKey && refusals < refusalsNeeded; refusals++ {
		if err := s.probe(ctx, keys); err != nil {
			return err
		}
		mode, err = s.askMode(ctx, keys)
	}
	if err != nil {
		return err
	}
	s.modeIsStale.Store(false)
	s.setMode(mode)
	return nil
}

func (s *Store) setMode(mode store.Mode) {
	previous := *s.mode.Swap(&mode)
	switch mode {
	case previous:
	case store.PerKey:
		s.opts.Log.Warn("Redis is a proxy, or refuses scripts with several keys, so each counter takes a script of its own",
			"url", s.String(), "mode", mode)
	default:
		s.opts.Log.Info("Redis takes scripts with several keys", "url", s.String(), "mode", mode)
	}
}

// askMode returns an error if it learned nothing.
func (s *Store) askMode(ctx context.Context, keys []probeKey) (store.Mode, error) {
	var mode store.Mode
	var err error
	switch s.config.Topology {
	case Sentinel:
		return store.Single, nil
	case Cluster:
		mode, err = s.askCluster(ctx, keys)
	case Single:
		mode, err = s.askServer(ctx)
	}
	switch {
	case err == nil:
		return mode, nil
	case goredis.IsPermissionError(err) && s.Mode().SpansKeys():
		return "", err // losing a right does not turn a server into a proxy
	case isErrorReply(err) && !isUnavailable(err), isHangUp(err):
		return store.PerKey, nil
	}
	return "", err
}

// askCluster tries a script with undeclared keys. Managed services and proxies may refuse that.
func (s *Store) askCluster(ctx context.Context, keys []probeKey) (store.Mode, error) {
	transactions := probeTransactions(keys)
	s.runOnNode(ctx, transactions)
	for _, transaction := range transactions {
		if !errors.Is(transaction.Err, script.ErrUnreachable) {
			return store.Cluster, transaction.Err
		}
	}
	if s.Mode() == store.Cluster {
		return "", script.ErrUnreachable // it has worked before, so the slots have moved
	}
	return store.PerKey, nil
}

var runIDLine = regexp.MustCompile(`(?m)^run_id:\w+`)

// askServer finds out whether all keys are on one server. Some proxies call themselves standalone,
// and then run each script on the server of its first key, whatever its other keys are. So this
// asks scripts on many keys which server they have reached.
func (s *Store) askServer(ctx context.Context) (store.Mode, error) {
	reply, err := s.client.Do(ctx, "info", "server").Result()
	if err != nil {
		return "", err
	}
	info, _ := reply.(string) // a proxy may answer with a list
	runIDs := runIDLine.FindAllString(info, -1)
	if len(runIDs) != 1 || !strings.Contains(info, "_mode:standalone") {
		return store.PerKey, nil
	}

	pipe := s.client.Pipeline()
	var names []string
	for _, key := range s.probeKeys[:proxySamples] {
		names = append(names, key.name)
		pipe.Eval(ctx, `return string.match(redis.call('INFO', 'server'), 'run_id:%w+')`, []string{key.name})
	}
	// A proxy that checks slots refuses this one, which has all the keys.
	pipe.Eval(ctx, `return ARGV[1]`, names, runIDs[0])
	cmds, err := pipe.Exec(ctx)
	if err != nil {
		return "", err
	}
	for _, cmd := range cmds {
		if runID, _ := cmd.(*goredis.Cmd).Text(); runID != runIDs[0] {
			return store.PerKey, nil
		}
	}
	return store.Single, nil
}

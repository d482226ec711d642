package limiter

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// redisStore runs the script on a real server, on Sentinel, on Cluster or behind a proxy.
type redisStore struct {
	client   redis.UniversalClient
	cluster  *redis.ClusterClient // the same client, on Cluster
	topology Topology
	keys     *keyspace
}

func newRedisStore(r *Redis, keys *keyspace, timeout time.Duration) *redisStore {
	s := &redisStore{client: r.connect(timeout), topology: r.Topology, keys: keys}
	s.cluster, _ = s.client.(*redis.ClusterClient)
	return s
}

func (r *redisStore) close() error { return r.client.Close() }

// onceCmd is a command that go-redis will not send again after a lost reply, which would charge twice.
type onceCmd struct{ *redis.Cmd }

func (onceCmd) NoRetry() bool { return true }

func (s *script) command(ctx context.Context, withSource bool) onceCmd {
	args := append(make([]any, 0, 3+len(s.keys)+len(s.args)), "evalsha", scriptHash, len(s.keys))
	if withSource {
		args[0], args[1] = "eval", scriptSource
	}
	for _, key := range s.keys {
		args = append(args, key)
	}
	for _, arg := range s.args {
		args = append(args, arg)
	}
	cmd := redis.NewCmd(ctx, args...)
	cmd.SetFirstKeyPos(3)
	return onceCmd{cmd}
}

func (r *redisStore) run(ctx context.Context, scripts []script) {
	pending := make([]*script, len(scripts))
	for i := range scripts {
		pending[i] = &scripts[i]
	}
	const tries = 3
	for try := 0; try < tries && len(pending) > 0; try++ {
		cmds := make([]redis.Cmder, len(pending))
		for i, s := range pending {
			cmds[i] = s.command(ctx, redis.HasErrorPrefix(s.err, "NOSCRIPT"))
		}
		r.send(ctx, cmds)
		again := pending[:0]
		for i, s := range pending {
			if s.reply, s.err = cmds[i].(onceCmd).Slice(); s.err == nil {
				continue
			}
			if r.cluster != nil {
				r.cluster.ReloadState(ctx) // or a dead master's slots would stay with it for a minute
			}
			if didNotRun(s.err) {
				again = append(again, s)
			}
		}
		pending = again
	}
}

// send leaves the outcome of each command in that command.
func (r *redisStore) send(ctx context.Context, cmds []redis.Cmder) {
	if len(cmds) == 1 {
		_ = r.client.Process(ctx, cmds[0])
		return
	}
	pipe := r.client.Pipeline()
	_ = pipe.BatchProcess(ctx, cmds...)
	_, _ = pipe.Exec(ctx)
}

// didNotRun reports whether the server refused a script before it wrote anything, for a reason that
// may be gone at once. After any other error the outcome is unknown, or the store is down.
func didNotRun(err error) bool {
	return redis.HasErrorPrefix(err, "NOSCRIPT") || redis.IsTryAgainError(err) || redis.IsReadOnlyError(err)
}

// aboutOneSlot reports whether a Cluster's nodes answered, but could not agree on who has a key.
// That says nothing of their other slots.
func aboutOneSlot(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	return moved || ask || redis.IsTryAgainError(err)
}

func (r *redisStore) nodeOf(ctx context.Context, key Key) string {
	if r.cluster == nil {
		return ""
	}
	node, err := r.cluster.MasterForKey(ctx, r.keys.name(key))
	if err != nil {
		return ""
	}
	return node.Options().Addr
}

var (
	runIDLine   = regexp.MustCompile(`(?m)^run_id:\w+`)
	evictedLine = regexp.MustCompile(`(?m)^evicted_keys:(\d+)`)
)

// oneNode must see through proxies that say "standalone" and then run a script on its first key's
// server, whatever its other keys are. So it asks scripts on many keys which server they have reached.
// Whatever refuses to say is not known to be one node.
func (r *redisStore) oneNode(ctx context.Context) (bool, error) {
	if r.topology != Single {
		return r.topology == Sentinel, nil
	}
	reply, err := r.client.Do(ctx, "info", "server").Result()
	info, _ := reply.(string)
	ids := runIDLine.FindAllString(info, -1)
	if err != nil || len(ids) != 1 || !strings.Contains(info, "_mode:standalone") {
		return false, unlessRefused(err)
	}

	const samples = 32 // two servers pass for one once in four billion
	pipe := r.client.Pipeline()
	keys := make([]string, samples)
	for i := range keys {
		keys[i] = r.keys.name(r.keys.hash([]byte{byte(i), probeKey}))
	}
	for i := range keys {
		pipe.Eval(ctx, `return string.match(redis.call('INFO', 'server'), 'run_id:%w+')`, keys[i:i+1])
	}
	pipe.Eval(ctx, `return ARGV[1]`, keys, ids[0]) // spans keys, which a proxy that checks slots refuses
	cmds, err := pipe.Exec(ctx)
	if err != nil {
		return false, unlessRefused(err)
	}
	for _, cmd := range cmds {
		if id, _ := cmd.(*redis.Cmd).Text(); id != ids[0] {
			return false, nil
		}
	}
	return true, nil
}

// unlessRefused returns nil for a refusal, since that is an answer. twemproxy refuses by hanging up.
func unlessRefused(err error) error {
	if _, refused := errors.AsType[redis.Error](err); refused || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return nil
	}
	return err
}

func (r *redisStore) evictions(ctx context.Context) (int64, error) {
	var total atomic.Int64
	add := func(ctx context.Context, node *redis.Client) error {
		info, err := node.Info(ctx, "stats").Result()
		for _, line := range evictedLine.FindAllStringSubmatch(info, -1) {
			n, _ := strconv.ParseInt(line[1], 10, 64)
			total.Add(n)
		}
		return err
	}
	var err error
	if r.cluster != nil {
		err = r.cluster.ForEachMaster(ctx, add)
	} else {
		err = add(ctx, r.client.(*redis.Client))
	}
	return total.Load(), err
}

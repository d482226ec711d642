package redis

import (
	"context"

	goredis "github.com/redis/go-redis/v9"

	"rls/internal/limiter/script"
	"rls/internal/store"
)

// scriptRun is one run of the script.
type scriptRun struct {
	transactions []*script.Transaction
	request      script.Request
	// undeclaredKeys passes the keys as arguments.
	undeclaredKeys bool
	// withSource sends the script's text, for a server that does not know it yet.
	withSource bool
	cmd        onceCmd
}

func (s *Store) newRun(transactions []*script.Transaction) *scriptRun {
	encoder := s.encoders.Get().(*script.Encoder)
	defer s.encoders.Put(encoder)
	return &scriptRun{transactions: transactions, request: encoder.Encode(transactions)}
}

// onceCmd is a command that go-redis will not send again after a lost reply, which would charge twice.
type onceCmd struct{ *goredis.Cmd }

func (onceCmd) NoRetry() bool { return true }

func (r *scriptRun) newCommand(ctx context.Context) onceCmd {
	keys, args := r.request.Keys, r.request.Args
	words := make([]any, 0, 3+len(keys)+len(args))
	if r.withSource {
		words = append(words, "eval", script.Source)
	} else {
		words = append(words, "evalsha", script.SHA)
	}
	if r.undeclaredKeys {
		words = append(words, 0)
		words = appendWords(words, args)
		words = appendWords(words, keys)
	} else {
		words = append(words, len(keys))
		words = appendWords(words, keys)
		words = appendWords(words, args)
	}
	cmd := goredis.NewCmd(ctx, words...)
	cmd.SetFirstKeyPos(3)
	return onceCmd{cmd}
}

func appendWords(words []any, texts []string) []any {
	for _, text := range texts {
		words = append(words, text)
	}
	return words
}

// runScripts sends the runs, and sends those again that the server refused for a passing reason.
func (s *Store) runScripts(ctx context.Context, client goredis.UniversalClient, runs []*scriptRun) {
	const maxTries = 3
	for try := 0; try < maxTries && len(runs) > 0; try++ {
		send(ctx, client, runs)
		var refused []*scriptRun
		for _, run := range runs {
			err := run.readReply()
			if err == nil {
				continue
			}
			store.Fail(run.transactions, s.classify(err))
			run.withSource = goredis.HasErrorPrefix(err, "NOSCRIPT")
			if !run.withSource {
				s.noteError(ctx)
			}
			if run.withSource || goredis.IsTryAgainError(err) || goredis.IsReadOnlyError(err) {
				refused = append(refused, run)
			}
		}
		runs = refused
	}
}

// noteError makes the next probe detect the topology again, and reloads a Cluster's slot map.
func (s *Store) noteError(ctx context.Context) {
	s.modeIsStale.Store(true)
	if s.cluster != nil {
		s.cluster.ReloadState(ctx) // or a dead master would keep its slots for a minute
	}
}

// send leaves the outcome of each run in its command.
func send(ctx context.Context, client goredis.UniversalClient, runs []*scriptRun) {
	cmds := make([]goredis.Cmder, len(runs))
	for i, run := range runs {
		run.cmd = run.newCommand(ctx)
		cmds[i] = run.cmd
	}
	if len(cmds) == 1 {
		_ = client.Process(ctx, cmds[0])
		return
	}
	pipe := client.Pipeline()
	_ = pipe.BatchProcess(ctx, cmds...)
	_, _ = pipe.Exec(ctx)
}

func (r *scriptRun) readReply() error {
	values, err := r.cmd.Slice()
	if err != nil {
		return err
	}
	return script.Decode(values, r.transactions)
}

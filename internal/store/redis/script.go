package redis

import (
	"context"
	"fmt"
	"regexp"

	goredis "github.com/redis/go-redis/v9"

	"rls/internal/store"
)

// lastingRefusal matches the replies of a server that lacks a command, or whose user lacks a right. Redis words them
// differently from version to version, and a proxy's own errors must not be among them, because those pass.
var lastingRefusal = regexp.MustCompile(`(?i)NOPERM|WRONGTYPE|CROSSSLOT|ACL failure|no permissions|can't run this command|unknown (redis )?command|not allowed from script`)

// RunScript implements [store.ScriptRunner].
func (s *Store) RunScript(ctx context.Context, script *store.Script, args []string) ([]string, error) {
	keys := make([]string, len(script.Keys))
	for i, key := range script.Keys {
		keys[i] = s.opts.Prefix + key
	}
	run := func() ([]string, error) {
		return goredis.NewScript(script.Source).Run(ctx, s.patientClient(), keys, appendWords(nil, args)...).StringSlice()
	}
	reply, err := run()
	if goredis.IsReadOnlyError(err) {
		reply, err = run() // The connection was to a master that has since been replaced.
	}
	switch {
	case err == nil:
		return reply, nil
	case isErrorReply(err) && lastingRefusal.MatchString(err.Error()):
		return nil, fmt.Errorf("%w: %w", store.ErrScriptRefused, err)
	case s.cluster != nil:
		s.cluster.ReloadState(ctx)
	}
	return nil, s.classify(err)
}

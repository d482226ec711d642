package redis

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"

	goredis "github.com/redis/go-redis/v9"

	"rls/internal/store"
)

// unavailableCodes start the replies of a server that cannot serve any script at the moment. It
// gives them before the script's first write. A proxy's own errors are not listed, since the script
// may have run behind it.
var unavailableCodes = []string{
	"BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "MISCONF", "NOAUTH", "NOREPLICAS", "NOSCRIPT",
	"OOM", "READONLY", "WRONGPASS", "max number of clients",
}

func isUnavailable(err error) bool {
	return slices.ContainsFunc(unavailableCodes, func(code string) bool { return goredis.HasErrorPrefix(err, code) })
}

// isHangUp reports whether the server closed the connection, which is how twemproxy refuses a command.
func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
}

func isErrorReply(err error) bool {
	_, ok := errors.AsType[goredis.Error](err)
	return ok
}

// classify adds to a command's error what it says about the script and the server.
func (s *Store) classify(err error) error {
	_, moved := goredis.IsMovedError(err)
	_, ask := goredis.IsAskError(err)
	switch {
	case (moved || ask) && s.cluster == nil:
		return store.NotRun(fmt.Errorf("this server is one node of a Cluster; write redis+cluster:// in its URL (%w)", err))
	case moved || ask || goredis.IsTryAgainError(err):
		return store.NotRun(fmt.Errorf("%w: %w", store.ErrOneSlot, err))
	case isUnavailable(err), goredis.IsPermissionError(err),
		errors.Is(err, goredis.ErrPoolTimeout), errors.Is(err, goredis.ErrClusterTopologyUnhealthy):
		return store.NotRun(err)
	}
	return err
}

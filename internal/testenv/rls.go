package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Build builds rls into dir, and returns the binary's path.
func Build(dir string, flags ...string) (string, error) {
	path := filepath.Join(dir, "rls")
	cmd := exec.CommandContext(context.Background(), "go", slices.Concat([]string{"build", "-o", path}, flags, []string{"./cmd/rls"})...)
	cmd.Dir = Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building rls: %w\n%s", err, output)
	}
	return path, os.Symlink(path, filepath.Join(dir, "ratelimit"))
}

// Service is a rate limit service on ports of its own.
type Service struct {
	*Process
	GRPC, HTTP, Admin string
}

// StartRLS runs `rls serve` with the command's flags, and returns when it serves.
func StartRLS(o Owner, command Command) *Service {
	o.Helper()
	s := &Service{GRPC: FreeAddr(o), HTTP: FreeAddr(o), Admin: FreeAddr(o)}
	command.Args = append([]string{"serve", "--grpc", s.GRPC, "--http", s.HTTP, "--admin", s.Admin}, command.Args...)
	s.Process = Start(o, command)
	s.AwaitPort(s.GRPC)
	return s
}

// StartByVariables runs any service that reads the variables of envoyproxy/ratelimit, with its ports on loopback.
func StartByVariables(o Owner, command Command) *Service {
	o.Helper()
	s := &Service{GRPC: FreeAddr(o), HTTP: FreeAddr(o), Admin: FreeAddr(o)}
	command.Env = append([]string{
		"HOST=127.0.0.1", "GRPC_HOST=127.0.0.1", "DEBUG_HOST=127.0.0.1",
		"PORT=" + Port(s.HTTP), "GRPC_PORT=" + Port(s.GRPC), "DEBUG_PORT=" + Port(s.Admin),
	}, command.Env...)
	s.Process = Start(o, command)
	s.AwaitPort(s.GRPC)
	s.AwaitPort(s.HTTP)
	return s
}

// FileVariables writes a limit file, and returns its path and the variables that point a service
// at it and at a Redis, as Istio's sample does.
func FileVariables(o Owner, limits, redisAddr string) (path string, env []string) {
	root := o.TempDir()
	return WriteFile(o, filepath.Join(root, "ratelimit", "config", "config.yaml"), limits), []string{
		"RUNTIME_ROOT=" + root, "RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_WATCH_ROOT=false", "RUNTIME_IGNOREDOTFILES=true",
		"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + redisAddr, "USE_STATSD=false",
	}
}

// Restart starts a service again that has ended.
func (s *Service) Restart() {
	s.owner.Helper()
	s.start()
	s.AwaitPort(s.GRPC)
}

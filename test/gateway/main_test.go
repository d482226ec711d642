//go:build gateway

// Package gateway runs rls and envoyproxy/ratelimit under the real Envoy Gateway controller, and
// compares what clients get from a real Envoy:
//
//	go test -tags gateway ./test/gateway -v -reference BINARY -envoy-gateway BINARY -chart DIR -kubernetes DIR
//
// The Kubernetes API server is real, but there is no kubelet. The test reads the workloads that
// Envoy Gateway's chart and controller create, and runs their containers as sandboxed processes.
// Commands, variables, mount paths, host names and ports all stay as they are.
//
// It needs Linux with user namespaces, and the programs bwrap, ip, helm, envoy and redis-server.
// Everything runs in a network namespace that has no route to the machine's network.
package gateway

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"rls/internal/testenv"
)

var (
	referenceBinary  = flag.String("reference", "", "the binary of envoyproxy/ratelimit")
	controllerBinary = flag.String("envoy-gateway", "", "the binary of Envoy Gateway")
	chartDir         = flag.String("chart", "", "the directory of Envoy Gateway's chart, gateway-helm")
	kubernetesDir    = flag.String("kubernetes", "", "a directory that holds etcd, kube-apiserver and kubectl")
	rlsBinary        = flag.String("rls", "", "the binary of rls; by default it is built from this checkout")
)

// isolatedVariable is set in the copy of the test that runs inside the namespaces.
const isolatedVariable = "RLS_TEST_ISOLATED"

func TestMain(m *testing.M) {
	if os.Getenv(isolatedVariable) != "" {
		os.Exit(m.Run())
	}
	flag.Parse()
	if err := runIsolated(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runIsolated runs this test binary again, as root of new user, network, mount and PID namespaces.
// The PID namespace ends every process with the test, even after a timeout.
func runIsolated() error {
	for _, path := range []string{*referenceBinary, *controllerBinary, *chartDir, *kubernetesDir} {
		if !filepath.IsAbs(path) {
			return errors.New("give -reference BINARY, -envoy-gateway BINARY, -chart DIR and -kubernetes DIR, as absolute paths")
		}
	}
	dir, err := os.MkdirTemp("", "rls-gateway")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// The build may download modules, so it has to run outside the namespaces.
	rls := *rlsBinary
	if rls == "" {
		rls, err = testenv.Build(dir)
		if err != nil {
			return err
		}
	}

	args := []string{
		"--unshare-user", "--unshare-net", "--unshare-pid", "--die-with-parent",
		"--uid", "0", "--gid", "0", "--cap-add", "ALL",
		"--dev-bind", "/", "/",
		"--proc", "/proc",
		"--tmpfs", "/run", // ip keeps its named namespaces there
		"--setenv", isolatedVariable, "1",
		"--setenv", "RLS_TEST_ALL", "1", // a missing program fails the test, and does not skip it
		"--setenv", "TMPDIR", dir,
	}
	args = append(args, os.Args...)
	args = append(args, "-rls", rls)
	cmd := exec.CommandContext(context.Background(), "bwrap", args...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

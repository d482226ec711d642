//go:build image

// Package image builds the last stage of deploy/Dockerfile with buildah, and runs it:
//
//	go test -tags image ./test/image -v -buildah BINARY
//
// It needs root and the free ports 8080, 8081 and 6070, but no registry and no container engine. The
// build stage's command runs on this machine, in place of the golang image.
package image

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"

	"rls/internal/testenv"
)

var buildahPath = flag.String("buildah", "", "the binary of buildah")

const (
	version    = "v0.0.0-test"
	rootsPath  = "/etc/ssl/certs/ca-certificates.crt"
	onePerHour = "domain: d\ndescriptors: [{key: k, rate_limit: {unit: hour, requests_per_unit: 1}}]\n"
)

// buildStage returns a directory with what the last stage copies from the build stage.
func buildStage(t *testing.T) string {
	t.Helper()
	dockerfile := testenv.ReadFile(t, testenv.Root("deploy", "Dockerfile"))
	match := regexp.MustCompile(`(?m)^RUN (CGO_ENABLED=0 go build(?:.*\\\n)*.*)`).FindStringSubmatch(dockerfile)
	if match == nil {
		t.Fatal("the Dockerfile has no go build command")
	}
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", testenv.Replace(t, match[1], " /out/", ` "$STAGE"/out/`))
	cmd.Dir = testenv.Root()
	cmd.Env = append(os.Environ(), "STAGE="+dir, "VERSION="+version)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	writeReadable(t, filepath.Join(dir, rootsPath), testenv.ReadFile(t, rootsPath))
	return dir
}

// writeReadable writes a file that the image's user can read.
func writeReadable(t *testing.T, path, content string) {
	t.Helper()
	testenv.Must(t, os.Chmod(testenv.WriteFile(t, path, content), 0o644))
}

// container is a buildah working container of the image.
type container struct {
	// storage is the temporary directory that holds the image and the container.
	storage    string
	name       string
	entrypoint []string
}

func buildContainer(t *testing.T) *container {
	t.Helper()
	if *buildahPath == "" {
		t.Fatal("give -buildah BINARY")
	}
	c := &container{storage: t.TempDir()}
	c.buildah(t, "build", "--isolation=chroot", "--pull-never", "--build-context=build="+buildStage(t),
		"--file="+testenv.Root("deploy", "Dockerfile"), "--tag=rls:test", t.TempDir())
	c.name = c.buildah(t, "from", "--pull-never", "rls:test")
	c.entrypoint = strings.Fields(c.buildah(t, "inspect", "--format={{range .OCIv1.Config.Entrypoint}}{{.}} {{end}}", c.name))
	return c
}

func (c *container) command(args ...string) testenv.Command {
	flags := []string{"--storage-driver=vfs", "--root=" + filepath.Join(c.storage, "root"), "--runroot=" + filepath.Join(c.storage, "run")}
	return testenv.Command{Path: *buildahPath, Args: append(flags, args...), Env: []string{"TMPDIR=" + c.storage}}
}

// buildah runs a command that must succeed, and returns its output.
func (c *container) buildah(t *testing.T, args ...string) string {
	t.Helper()
	p := testenv.Start(t, c.command(args...))
	if code := p.Wait(); code != 0 {
		t.Fatalf("buildah %s exited with %d", args[0], code)
	}
	return strings.TrimSpace(p.Log())
}

// serve runs a command in the container until the test ends, and returns when rls serves. The limit
// file is mounted in limitsDir.
func (c *container) serve(t *testing.T, limitsDir string, flags, command []string) *testenv.Process {
	t.Helper()
	limits := filepath.Join(t.TempDir(), "limits")
	writeReadable(t, filepath.Join(limits, "limits.yaml"), onePerHour)
	run := []string{"run", "--isolation=chroot", "--volume=" + limits + ":" + limitsDir + ":ro"}
	p := testenv.Start(t, c.command(slices.Concat(run, flags, []string{c.name, "--"}, command)...))
	// Killing buildah would leave rls running, so end rls first.
	t.Cleanup(func() {
		if !p.Exited() {
			testenv.Must(t, syscall.Kill(rlsPID(t, p), syscall.SIGKILL))
			p.Wait()
		}
	})
	p.AwaitLog("serving", 1)
	return p
}

// rlsPID returns the process at the end of the chain that buildah has started.
func rlsPID(t *testing.T, buildah *testenv.Process) int {
	t.Helper()
	pid := buildah.PID()
	for {
		lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
		testenv.Must(t, err)
		var children []string
		for _, list := range lists {
			children = append(children, strings.Fields(testenv.ReadFile(t, list))...)
		}
		if len(children) == 0 {
			return pid
		}
		pid, err = strconv.Atoi(children[0])
		testenv.Must(t, err)
	}
}

// status sends a request, and returns the status of the response, or 0 if there is none.
func status(t *testing.T, method, url, body string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(context.Background(), method, url, strings.NewReader(body))
	testenv.Must(t, err)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// service is what a test expects of rls in the container.
type service struct{ uid, http, grpc string }

// check sees rls run as the user, admit one call and deny the next, and stop cleanly on SIGTERM.
func (s service) check(t *testing.T, buildah *testenv.Process) {
	t.Helper()
	pid := rlsPID(t, buildah)
	if process := testenv.ReadFile(t, fmt.Sprintf("/proc/%d/status", pid)); !strings.Contains(process, "\nUid:\t"+s.uid+"\t") {
		t.Errorf("rls does not run as the user %s:\n%s", s.uid, process)
	}

	buildah.Await("readiness", func() bool { return status(t, http.MethodGet, "http://"+s.http+"/healthcheck", "") == http.StatusOK })
	conn, err := grpc.NewClient(s.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	testenv.Must(t, err)
	defer conn.Close()
	const call = `{"domain": "d", "descriptors": [{"entries": [{"key": "k", "value": "a"}]}]}`
	request := new(rlsv3.RateLimitRequest)
	testenv.Must(t, protojson.Unmarshal([]byte(call), request))
	response, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), request)
	if response.GetOverallCode() != rlsv3.RateLimitResponse_OK {
		t.Errorf("the first call, by gRPC, got %v and the error %v", response, err)
	}
	if got := status(t, http.MethodPost, "http://"+s.http+"/json", call); got != http.StatusTooManyRequests {
		t.Errorf("the second call, by HTTP, got %d", got)
	}

	testenv.Must(t, syscall.Kill(pid, syscall.SIGTERM))
	if code := buildah.Wait(); code != 0 {
		t.Errorf("after SIGTERM, rls exited with %d", code)
	}
}

func TestImage(t *testing.T) {
	c := buildContainer(t)

	t.Run("every name of the program", func(t *testing.T) {
		for _, program := range []string{"rls", "ratelimit", "/bin/ratelimit", "/usr/bin/ratelimit"} {
			if got := c.buildah(t, "run", "--isolation=chroot", c.name, "--", program, "serve", "--version"); got != version {
				t.Errorf("%s has the version %q, want %q", program, got, version)
			}
		}
	})

	// 127.0.0.2 reaches a port that is open on all addresses, but not one on the default 127.0.0.1.
	t.Run("serve, on all addresses", func(t *testing.T) {
		redis := testenv.StartRedis(t, testenv.RedisOptions{})
		command := slices.Concat(c.entrypoint, []string{"serve", "--redis", redis.URL(), "--redis-timeout", "10s"})
		p := c.serve(t, "/config", nil, command)
		service{uid: "65532", http: "127.0.0.2:8080", grpc: "127.0.0.2:8081"}.check(t, p)
	})

	t.Run("as envoyproxy/ratelimit, under another user", func(t *testing.T) {
		redis := testenv.StartRedis(t, testenv.RedisOptions{})
		s := service{uid: "65534", http: testenv.FreeAddr(t), grpc: testenv.FreeAddr(t)}
		flags := []string{"--user=" + s.uid + ":" + s.uid}
		for _, variable := range []string{
			"RUNTIME_ROOT=/data", "RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_WATCH_ROOT=false", "USE_STATSD=false", "LOG_LEVEL=info",
			"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + redis.Addr,
			"PORT=" + testenv.Port(s.http), "GRPC_PORT=" + testenv.Port(s.grpc), "DEBUG_PORT=" + testenv.Port(testenv.FreeAddr(t)),
		} {
			flags = append(flags, "--env="+variable)
		}
		s.check(t, c.serve(t, "/data/ratelimit/config", flags, []string{"/bin/ratelimit"}))
	})
}

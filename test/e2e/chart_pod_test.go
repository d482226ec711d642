package e2e

import (
	"crypto/tls"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"rls/internal/testenv"
)

// secrets holds the content of Secrets, by name and then by key.
type secrets map[string]map[string]string

// kubelet gives rls the files and the variables that a pod of the release would have.
type kubelet struct {
	t       *testing.T
	release release
	secrets secrets
	// root stands for the container's root directory.
	root string
}

func (k kubelet) secretValue(name, key string) string {
	k.t.Helper()
	value, found := k.secrets[name][key]
	if !found {
		k.t.Fatalf("the pod needs the key %q of the Secret %q", key, name)
	}
	return value
}

// files returns the content of a volume, by file name.
func (k kubelet) files(v volume) map[string]string {
	if v.ConfigMap != nil {
		return k.release["ConfigMap"].Data
	}
	if v.Secret.Items == nil {
		return k.secrets[v.Secret.Name]
	}
	files := map[string]string{}
	for _, item := range v.Secret.Items {
		files[item.Path] = k.secretValue(v.Secret.Name, item.Key)
	}
	return files
}

// syncVolumes writes the files of every mount, as the Secrets are now.
func (k kubelet) syncVolumes() {
	k.t.Helper()
	volumes := map[string]volume{}
	for _, v := range k.release.pod().Volumes {
		volumes[v.Name] = v
	}
	for _, mount := range k.release.container().Mounts {
		for name, content := range k.files(volumes[mount.Name]) {
			testenv.WriteFile(k.t, filepath.Join(k.root, mount.Path, name), content)
		}
	}
}

// start runs rls as the container would, except that its ports are on loopback.
func (k kubelet) start() *testenv.Service {
	k.t.Helper()
	k.syncVolumes()
	var env []string
	for _, variable := range k.release.container().Env {
		value := variable.Value
		if variable.From != nil {
			value = k.secretValue(variable.From.Secret.Name, variable.From.Secret.Key)
		}
		if strings.HasPrefix(value, "/etc/") {
			value = k.root + value
		}
		env = append(env, variable.Name+"="+value)
	}
	s := testenv.StartRLS(k.t, testenv.Command{Path: binary, Env: env})
	s.AwaitLog("serving", 1)
	return s
}

func TestChartPodWithDefaultLimits(t *testing.T) {
	testenv.Tool(t, "helm")
	redis := testenv.StartRedis(t, testenv.RedisOptions{Password: "secret"})
	s := kubelet{
		t:       t,
		release: render(t, chartDir, "--set", "redis.url="+redis.URL()+",redis.passwordSecret=r,env.RLS_REDIS_TIMEOUT=10s"),
		secrets: secrets{"r": {"password": "secret"}},
		root:    t.TempDir(),
	}.start()
	awaitReady(t, s)
	askJSON(s.HTTP, request("edge", "remote_address=192.0.2.1")).want(t, http.StatusOK, "599")
}

func TestChartPodWithLimitsByXDS(t *testing.T) {
	testenv.Tool(t, "helm")
	plane := startControlPlane(t, testenv.FreeAddr(t), "default")
	plane.publish("1", `{"name":"d","domain":"d","descriptors":[{"key":"k","rateLimit":{"unit":"HOUR","requestsPerUnit":1}}]}`)
	s := kubelet{
		t:       t,
		release: render(t, chartDir, "--set", "redis.url=embedded,replicas=1,limits=,env.RLS_XDS="+plane.addr),
		root:    t.TempDir(),
	}.start()
	awaitReady(t, s)
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusOK)
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusTooManyRequests)
}

// everythingPod returns a Redis that wants TLS, a client certificate and a password, and the pod
// that everything.yaml makes for it. grpcCerts are those of the pod's gRPC port.
func everythingPod(t *testing.T, grpcCerts *testenv.Certificates, helmArgs ...string) (*testenv.Redis, kubelet) {
	t.Helper()
	objects := render(t, chartDir, append([]string{"--values", everythingValues}, helmArgs...)...)
	certs := testenv.NewCertificates(t)
	redis := testenv.StartRedis(t, testenv.RedisOptions{Password: "first", TLS: certs})
	return redis, kubelet{t: t, release: objects, root: t.TempDir(), secrets: secrets{
		"redis-credentials": {"redis-url": "rediss://" + redis.Addr, "redis-password": "first"},
		"redis-ca":          {"root.pem": testenv.ReadFile(t, certs.CA), "tls.key": "the private key of Redis"},
		"redis-client":      {"tls.crt": testenv.ReadFile(t, certs.Cert), "tls.key": testenv.ReadFile(t, certs.Key)},
		"rls-grpc":          {"tls.crt": testenv.ReadFile(t, grpcCerts.Cert), "tls.key": testenv.ReadFile(t, grpcCerts.Key)},
		"rls-key":           {"secret": "one key secret", "prefix": "edge:"},
		"rls-token":         {"token": "t0ken"},
		"rls-admin":         {"token": "4dmin"},
	}}
}

func TestChartPodWithAnAdminToken(t *testing.T) {
	_, pod := everythingPod(t, testenv.NewCertificates(t), "--set", "adminTokenSecret=rls-admin")
	s := pod.start()
	awaitReady(t, s)
	get(s.Admin, "/v1/clients", "Authorization: Bearer t0ken").want(t, http.StatusUnauthorized)
	get(s.Admin, "/v1/clients", "Authorization: Bearer 4dmin").want(t, http.StatusOK)
}

func TestChartPodWithEverything(t *testing.T) {
	const bearer = "Authorization: Bearer t0ken"
	grpcCerts := testenv.NewCertificates(t)
	redis, pod := everythingPod(t, grpcCerts)
	s := pod.start()
	awaitReady(t, s)

	hit := request("d", "k=a")
	conn := connect(t, s.GRPC, &tls.Config{RootCAs: grpcCerts.ClientConfig(t).RootCAs})
	if got := countAdmitted(t, conn, 4, hit); got != 3 {
		t.Errorf("%d of 4 calls were admitted, want 3", got)
	}
	askJSON(s.HTTP, hit).want(t, http.StatusUnauthorized)
	if header := askJSON(s.HTTP, hit, bearer).want(t, http.StatusTooManyRequests).header; header.Get("X-Most") != "3" {
		t.Errorf("the headers are %v", header)
	}
	get(s.Admin, "/metrics").want(t, http.StatusOK, "go_gc_gomemlimit_bytes 9.66367641e+08")
	if keys := redis.Keys(); len(keys) != 1 || !strings.HasPrefix(keys[0], "edge:") {
		t.Errorf("Redis has the keys %q, want one with the prefix from extraEnv", keys)
	}
	caFiles, err := filepath.Glob(filepath.Join(pod.root, "etc", "rls", "redis-ca", "*"))
	testenv.Must(t, err)
	if len(caFiles) != 1 {
		t.Errorf("the pod has %q of the CA's Secret, want only the certificate", caFiles)
	}

	// A new password applies with no restart.
	pod.secrets["redis-credentials"]["redis-password"] = "second"
	pod.syncVolumes()
	redis.Do("config", "set", "requirepass", "second")
	if killed := redis.Do("client", "kill", "type", "normal"); killed == "0" {
		t.Fatal("rls had no connection to close")
	}
	s.Await("counting with the new password", func() bool { return askJSON(s.HTTP, request("d", "k=b"), bearer).status == http.StatusOK })

	// A replica shares the counters only if it has the same key secret.
	for keySecret, want := range map[string]int{"one key secret": http.StatusTooManyRequests, "another": http.StatusOK} {
		pod.secrets["rls-key"]["secret"] = keySecret
		pod.root = t.TempDir()
		replica := pod.start()
		awaitReady(t, replica)
		askJSON(replica.HTTP, hit, bearer).want(t, want)
	}
}

func TestChartPodThatCannotReachRedisIsLiveButNotReady(t *testing.T) {
	_, pod := everythingPod(t, testenv.NewCertificates(t), "--set", "redis.tls.serverName=other.test")
	s := pod.start()
	s.AwaitLog("not other.test", 1)
	get(s.HTTP, "/healthcheck").want(t, http.StatusInternalServerError)
	if port := pod.release.container().Liveness.TCP.Port; port != "grpc" {
		t.Fatalf("the liveness probe connects to the port %q, want grpc", port)
	}
	s.AwaitPort(s.GRPC)
}

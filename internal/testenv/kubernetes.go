package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// KubernetesPrograms are the paths of the programs that [StartKubernetes] needs.
type KubernetesPrograms struct{ Etcd, APIServer, Kubectl string }

// Kubernetes is a real API server and its etcd. It validates, admits and stores objects, and
// enforces RBAC. There is no controller manager, scheduler or kubelet, so a Deployment gets no
// pods, a new namespace gets no default service account, and nothing is garbage collected.
type Kubernetes struct {
	// URL is that of the API server.
	URL string
	// CA is the path of the certificate that verifies the API server.
	CA string
	// Token is the bearer token of a user who may do anything.
	Token string
	// Kubeconfig is the path of a kubeconfig file for that user.
	Kubeconfig string
	// Client trusts the CA. It does not add the token.
	Client *http.Client

	owner    Owner
	kubectl  string
	cacheDir string
}

// StartKubernetes starts etcd and an API server on loopback, and returns when the latter is ready.
func StartKubernetes(o Owner, programs KubernetesPrograms) *Kubernetes {
	o.Helper()
	etcdURL := startEtcd(o, programs.Etcd)
	addr := FreeAddr(o)
	serving := NewCertificates(o)
	k := &Kubernetes{
		URL:      "https://" + addr,
		CA:       serving.CA,
		Token:    rand.Text(),
		Client:   &http.Client{Transport: &http.Transport{TLSClientConfig: serving.ClientConfig(o)}},
		owner:    o,
		kubectl:  programs.Kubectl,
		cacheDir: o.TempDir(),
	}
	o.Cleanup(k.Client.CloseIdleConnections)
	k.Kubeconfig = k.writeKubeconfig(k.Token)

	dir := o.TempDir()
	users := WriteFile(o, filepath.Join(dir, "users.csv"), k.Token+",admin,admin,system:masters\n")
	signer := NewCertificates(o)
	server := Start(o, Command{Path: programs.APIServer, Args: []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=127.0.0.1",
		"--secure-port=" + Port(addr),
		"--cert-dir=" + dir,
		"--tls-cert-file=" + serving.Cert,
		"--tls-private-key-file=" + serving.Key,
		"--token-auth-file=" + users,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + signer.Cert,
		"--service-account-signing-key-file=" + signer.Key,
		"--service-cluster-ip-range=10.96.0.0/16",
		// A loopback address is not valid as an endpoint of the Service "kubernetes", so it gets none.
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
	}})
	server.Await("the API server to be ready", func() bool { return k.serves("/readyz") })
	server.Await("the default namespace", func() bool { return k.serves("/api/v1/namespaces/default") })
	return k
}

// startEtcd starts a cluster of one member, and returns the URL for its clients.
func startEtcd(o Owner, path string) string {
	o.Helper()
	clientAddr := FreeAddr(o)
	clientURL := "http://" + clientAddr
	peerURL := "http://" + FreeAddr(o)
	etcd := Start(o, Command{Path: path, Args: []string{
		"--name=test",
		"--data-dir=" + filepath.Join(o.TempDir(), "etcd"),
		"--listen-client-urls=" + clientURL,
		"--advertise-client-urls=" + clientURL,
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--initial-cluster=test=" + peerURL,
	}})
	etcd.AwaitPort(clientAddr)
	return clientURL
}

// serves reports whether a GET of the path succeeds.
func (k *Kubernetes) serves(path string) bool {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, k.URL+path, nil)
	Must(k.owner, err)
	request.Header.Set("Authorization", "Bearer "+k.Token)
	response, err := k.Client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (k *Kubernetes) writeKubeconfig(token string) string {
	const format = `apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
`
	return WriteFile(k.owner, filepath.Join(k.owner.TempDir(), "kubeconfig"), fmt.Sprintf(format, k.URL, k.CA, token))
}

// ServiceAccountKubeconfig returns the path of a kubeconfig file with the rights of an existing
// service account.
func (k *Kubernetes) ServiceAccountKubeconfig(namespace, name string) string {
	k.owner.Helper()
	token := k.Kubectl("", "create", "token", name, "--namespace", namespace, "--duration", "24h")
	return k.writeKubeconfig(strings.TrimSpace(token))
}

// Kubectl is [Kubernetes.TryKubectl] for a command that must succeed.
func (k *Kubernetes) Kubectl(stdin string, args ...string) string {
	k.owner.Helper()
	output, err := k.TryKubectl(stdin, args...)
	Must(k.owner, err)
	return output
}

// TryKubectl runs kubectl as the user who may do anything, and returns its standard output. If it
// fails, the error holds its standard error.
func (k *Kubernetes) TryKubectl(stdin string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(context.Background(), k.kubectl, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + k.cacheDir, "KUBECONFIG=" + k.Kubeconfig}
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return string(output), fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(output), nil
}

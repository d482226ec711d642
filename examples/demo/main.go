// Command demo runs Envoy, Redis, rls and a stand-in application on this machine, with the configuration that the
// project ships. With -app-only it runs only the application, which is how deploy/docker-compose.yml uses it.
package main

import (
	"flag"
	"fmt"
	"net/http"
	"time"

	"rls/examples/demo/app"
	"rls/internal/testenv"
)

const instructions = `Envoy is at %[1]s, and the status page of rls at http://%[2]s. Ctrl-C ends it all.
Edits to config/limits.yaml apply as you save them. In another terminal:

  # Five logins a minute
  for i in 1 2 3 4 5 6; do curl -s -o /dev/null -w '%%{http_code} ' %[1]s/api/login -d '{"email":"a@example.com"}'; done

  # Five applications a day for a wallet
  TOKEN=$(curl -s '%[1]s/demo/token?wallet=0x00000000000000000000000000000000000000aa')
  for i in 1 2 3 4 5 6; do curl -s -o /dev/null -w '%%{http_code} ' -X POST -H "Authorization: Bearer $TOKEN" %[1]s/api/actions/submitApplication; done

  # One mail a minute to a recipient, however the body spells it
  curl -s %[1]s/auth/v1/otp -d '{"email":"b@example.com"}'
  curl -si %[1]s/auth/v1/otp -d '{"Email":"B@example.com"}'

`

func main() {
	appOnly := flag.Bool("app-only", false, "run only the application, on the addresses of deploy/envoy.yaml")
	listen := flag.String("listen", "127.0.0.1:10000", "Envoy's address, on loopback")
	flag.Parse()

	testenv.Main(func(s *testenv.Session) {
		edge := testenv.Edge{Listen: *listen, App: "127.0.0.1:9000", Auth: "127.0.0.1:9999"}
		if !*appOnly {
			edge.App = testenv.FreeAddr(s)
			edge.Auth = testenv.FreeAddr(s)
		}
		for addr, handler := range map[string]http.Handler{edge.App: app.New(), edge.Auth: &app.Auth{Bucket: 30}} {
			server := &http.Server{Addr: addr, Handler: handler, ReadHeaderTimeout: 10 * time.Second}
			go func() { testenv.Must(s, server.ListenAndServe()) }()
		}
		if !*appOnly {
			binary, err := testenv.Build(s.TempDir())
			testenv.Must(s, err)
			redis := testenv.StartRedis(s, testenv.RedisOptions{})
			rls := testenv.StartRLS(s, testenv.Command{Path: binary, Dir: testenv.Root(), Args: []string{"--redis", redis.URL()}})
			edge.RLS = rls.GRPC
			testenv.StartEnvoy(s, edge.Config(s))
			fmt.Printf(instructions, "http://"+edge.Listen, rls.Admin)
		}
		select {}
	})
}

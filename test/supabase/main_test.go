//go:build supabase

package supabase

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"rls/internal/testenv"
)

var (
	authBinary  = flag.String("auth", "", "the binary of Supabase Auth")
	gatewayDir  = flag.String("gateway", "", "Supabase's docker/volumes/api/envoy; without it, the test of that gateway is skipped")
	postgresDir = flag.String("postgres", "", "the directory of Postgres's programs, if they are neither on PATH nor where Debian puts them")
)

// All tests share these.
var (
	rlsBinary string
	database  *postgres
)

func TestMain(m *testing.M) {
	flag.Parse()
	var exitCode int
	testenv.Main(func(s *testenv.Session) {
		if !filepath.IsAbs(*authBinary) {
			s.Fatalf("give -auth BINARY, as an absolute path")
		}
		var err error
		rlsBinary, err = testenv.Build(s.TempDir())
		testenv.Must(s, err)
		run(s, testenv.Command{Path: testenv.Tool(s, "npm"), Args: []string{"ci", "--ignore-scripts", "--no-audit"}, Env: os.Environ()})
		database = startPostgres(s)
		migrate(s)
		exitCode = m.Run()
	})
	os.Exit(exitCode)
}

// run runs a program to its end, and returns what it printed.
func run(o testenv.Owner, command testenv.Command) string {
	o.Helper()
	process := testenv.Start(o, command)
	if exitCode := process.Wait(); exitCode != 0 {
		o.Fatalf("%s %v exited with %d:\n%s", command.Path, command.Args, exitCode, process.Log())
	}
	return process.Log()
}

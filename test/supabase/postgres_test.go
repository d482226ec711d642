//go:build supabase

package supabase

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"rls/internal/testenv"
)

// templateDatabase holds Auth's tables. Each test gets a copy.
const templateDatabase = "migrated"

type postgres struct {
	addr   string
	copies atomic.Int64
}

func startPostgres(o testenv.Owner) *postgres {
	dir := o.TempDir()
	if os.Geteuid() == 0 {
		testenv.Must(o, os.Chown(dir, nobody, nobody))
	}
	run(o, postgresCommand(o, "initdb", "--pgdata", dir, "--username", "postgres", "--auth", "trust", "--encoding", "UTF8", "--no-sync"))

	p := &postgres{addr: testenv.FreeAddr(o)}
	server := testenv.Start(o, postgresCommand(o, "postgres", "-D", dir, "-h", "127.0.0.1", "-p", testenv.Port(p.addr), "-k", "", "-F"))
	o.Cleanup(func() {
		server.Signal(syscall.SIGINT) // Unlike a kill, this also ends its child processes.
		server.Wait()
	})
	server.AwaitLog("ready to accept connections", 1)
	p.execute(o, "postgres", "CREATE DATABASE "+templateDatabase)
	p.execute(o, templateDatabase, "CREATE SCHEMA auth")
	p.execute(o, "postgres", "ALTER ROLE postgres SET search_path = auth")
	return p
}

// nobody is the user that Postgres runs as if the test runs as root, which Postgres refuses to be.
const nobody = 65534

func postgresCommand(o testenv.Owner, program string, args ...string) testenv.Command {
	path := findPostgresProgram(o, program)
	if os.Geteuid() != 0 {
		return testenv.Command{Path: path, Args: args}
	}
	asNobody := []string{fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups", path}
	return testenv.Command{Path: "setpriv", Args: append(asNobody, args...), Dir: "/"}
}

func findPostgresProgram(o testenv.Owner, program string) string {
	if *postgresDir != "" {
		return filepath.Join(*postgresDir, program)
	}
	if path, err := exec.LookPath(program); err == nil {
		return path
	}
	paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program) // The pattern is valid.
	if len(paths) == 0 {
		o.Fatalf("%s was not found; install Postgres, or give -postgres DIR", program)
	}
	return paths[len(paths)-1]
}

func (p *postgres) url(name string) string {
	return fmt.Sprintf("postgres://postgres@%s/%s?sslmode=disable", p.addr, name)
}

func (p *postgres) execute(o testenv.Owner, name, statement string) {
	run(o, postgresCommand(o, "psql", "--no-psqlrc", "--command", statement, p.url(name)))
}

// copyTemplate returns the URL of a new database.
func (p *postgres) copyTemplate(o testenv.Owner) string {
	name := fmt.Sprint("copy", p.copies.Add(1))
	p.execute(o, "postgres", "CREATE DATABASE "+name+" TEMPLATE "+templateDatabase)
	return p.url(name)
}

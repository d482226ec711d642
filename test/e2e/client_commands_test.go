package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"rls/internal/golden"
	"rls/internal/testenv"
)

const commandsDir = "testdata/commands"

func commandLimits(t *testing.T) string {
	return testenv.ReadFile(t, filepath.Join(commandsDir, "limits.yaml"))
}

// commandOutput is what a command printed, and its exit code.
type commandOutput struct {
	stdout, stderr string
	code           int
}

// runCommand runs rls in commandsDir against an admin port. The command's words are separated by spaces.
func runCommand(t *testing.T, admin, stdin, command string) commandOutput {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), binary, strings.Fields(strings.ReplaceAll(command, "ADDR", admin))...)
	cmd.Dir = commandsDir
	cmd.Env = []string{"RLS_ADMIN=" + admin}
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return commandOutput{stdout: stdout.String(), stderr: stderr.String(), code: cmd.ProcessState.ExitCode()}
}

func (o commandOutput) want(t *testing.T, code int, printed ...string) commandOutput {
	t.Helper()
	if o.code != code {
		t.Fatalf("the exit code is %d, want %d:\n%.2000s%s", o.code, code, o.stdout, o.stderr)
	}
	wantIn(t, o.stdout+o.stderr, printed...)
	return o
}

func (s *service) command(command string) commandOutput {
	s.t.Helper()
	return runCommand(s.t, s.Admin, "", command)
}

func (s *service) sortedExport() []string {
	s.t.Helper()
	return slices.Sorted(strings.Lines(s.command("client export").want(s.t, 0).stdout))
}

func TestClientCommandsTranscript(t *testing.T) {
	varying := regexp.MustCompile(`(until |next slot in )[^ \n]+`)
	commands := testenv.ReadFile(t, filepath.Join(commandsDir, "transcript.txt"))
	for _, store := range []string{"embedded", startRedis(t).URL()} {
		s := serve(t, commandLimits(t), "--redis", store)
		askJSON(s.HTTP, request("edge", "tenant=acme")).want(t, http.StatusOK)
		var transcript strings.Builder
		for line := range strings.Lines(commands) {
			if command, isCommand := strings.CutPrefix(line, "$ rls "); isCommand {
				got := s.command(command)
				fmt.Fprintf(&transcript, "%s%s%s[exit %d]\n\n", line, got.stdout, got.stderr, got.code)
			}
		}
		text := strings.ReplaceAll(transcript.String(), s.file, "limits.yaml")
		golden.Equal(t, filepath.Join(commandsDir, "transcript.txt"), varying.ReplaceAllString(text, "${1}TIME"))
		wantIn(t, s.Log(), "note=trial", "note=appeal")
	}
}

// manyRecords returns enough JSON lines for several batches.
func manyRecords() string {
	const line = `{"domain":"edge","key":"tenant","value":"t/%d","parts":[{"kind":"ban","for":"1h","note":"%s"}]}` + "\n"
	var lines strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&lines, line, i, strings.Repeat("n", 450))
	}
	return lines.String()
}

func TestExportThenImportGivesTheSameRecords(t *testing.T) {
	from := serve(t, commandLimits(t), "--redis", startRedis(t).URL())
	runCommand(t, from.Admin, manyRecords()+"{\n", "client import").want(t, 1, "stdin:5001:", "nothing was imported")
	from.command("client list").want(t, 0, "0 records")
	runCommand(t, from.Admin, manyRecords(), "client import").want(t, 0, "imported 5000 records")
	from.command("client import records.jsonl").want(t, 0)
	from.command("client ban edge account=A@example.com").want(t, 0)
	from.command("client ban edge remote_address=2001:db8::1").want(t, 0)
	from.command("client ban edge tenant="+strings.Repeat("long", 100)).want(t, 0)
	exported := from.sortedExport()

	to := serve(t, commandLimits(t))
	runCommand(t, to.Admin, strings.Join(exported, ""), "client import").want(t, 0, "imported 5005 records")
	if !slices.Equal(to.sortedExport(), exported) {
		t.Error("the records differ after an export and an import")
	}

	var page struct {
		Records []struct{ Value string }
		Next    string
	}
	seen := map[string]bool{}
	for range 6 {
		body := get(to.Admin, "/v1/clients?limit=1000&after="+page.Next).want(t, http.StatusOK).body
		page.Next = ""
		testenv.Must(t, json.Unmarshal([]byte(body), &page))
		for _, record := range page.Records {
			seen[record.Value] = true
		}
	}
	if len(seen) != len(exported) || page.Next != "" {
		t.Errorf("six pages have %d records and the cursor %q, want %d and none", len(seen), page.Next, len(exported))
	}
}

func TestImportTakesFilesAsPeopleSaveThem(t *testing.T) {
	s := serve(t, commandLimits(t))
	list := testenv.ReadFile(t, filepath.Join(commandsDir, "list.txt"))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(list)
	testenv.Must(t, err)
	for _, saved := range []string{utf16, "\uFEFF" + list, strings.ReplaceAll(list, "\n", "\r\n"), strings.ReplaceAll(list, "\n", "\r"), strings.TrimSpace(list)} {
		runCommand(t, s.Admin, saved, "client import --check").want(t, 0, "would import 4 records")
	}
	runCommand(t, s.Admin, "[{}]", "client import").want(t, 1, "JSON array")
	runCommand(t, s.Admin, "", "client import").want(t, 0, "the file has no records")
	const ban = `{"domain":"edge","key":"tenant","value":"a","parts":[{"kind":"ban","expires":"2999-01-01 09:00:00+0900"}]}`
	runCommand(t, s.Admin, ban, "client import").want(t, 0)
	s.command("client list").want(t, 0, "until 2999-01-01T00:00:00Z")
}

// startProxy forwards to an admin port, and lets a test see or change each answer.
func startProxy(t *testing.T, admin string, onAnswer func(*http.Response) error) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: admin})
	proxy.ModifyResponse = onAnswer
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return server.URL
}

func TestExportThatEndsEarlyFails(t *testing.T) {
	s := serve(t, commandLimits(t))
	s.command("client import list.txt").want(t, 0)
	proxy := startProxy(t, s.Admin, func(answer *http.Response) error {
		answer.Body.Close()
		answer.Body = http.NoBody
		answer.Header.Del("Content-Length")
		return nil
	})
	runCommand(t, proxy, "", "client export").want(t, 1, "the export is incomplete")
}

func TestInterruptedImportSaysWhatIsWritten(t *testing.T) {
	s := serve(t, commandLimits(t))
	started := make(chan *testenv.Process, 1)
	var writes atomic.Int32
	proxy := startProxy(t, s.Admin, func(answer *http.Response) error {
		if answer.Request.URL.Query().Get("check") == "false" && writes.Add(1) == 1 {
			(<-started).Signal(syscall.SIGINT)
		}
		return nil
	})
	file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "many.jsonl"), manyRecords())
	importer := testenv.Start(t, testenv.Command{Path: binary, Args: []string{"client", "import", "--admin", proxy, file}})
	started <- importer
	if code := importer.Wait(); code != 1 {
		t.Errorf("the exit code is %d, want 1", code)
	}
	written := len(s.sortedExport())
	wantIn(t, importer.Log(), fmt.Sprintf("imported %d records", written), fmt.Sprintf("stopped at line %d: it was interrupted", written+1))
}

func TestUnbanSeesTheBanOfAnotherReplica(t *testing.T) {
	redis := startRedis(t)
	first := serve(t, commandLimits(t), "--redis", redis.URL())
	second := serve(t, commandLimits(t), "--redis", redis.URL())
	for range 5 {
		first.command("client ban edge tenant=acme").want(t, 0)
		second.command("client unban edge tenant=acme").want(t, 0, "removed ban")
	}
}

func TestOrphanedRecordsCanBeReadAndRemoved(t *testing.T) {
	redis := startRedis(t)
	serve(t, commandLimits(t), "--redis", redis.URL()).command("client import records.jsonl").want(t, 0)
	s := serve(t, perHour(9), "--redis", redis.URL())
	s.command("client list edge --key tenant").want(t, 0, "tenant=zürich/1", "1 record")
	s.command("client export edge").want(t, 0, "exported 2 records")
	s.command("client show edge tenant=zürich/1").want(t, 0, "plan=pro", "orphaned")
	s.command("client set edge tenant=zürich/1 --exempt").want(t, 1, "no file has the domain")
	s.command("client unset edge tenant=zürich/1").want(t, 0, "removed attribute")
	s.command("client unban edge remote_address=192.0.2.77").want(t, 0, "removed ban", "removed penalty")
	s.command("client list").want(t, 0, "0 records")
}

func TestAnExportWithOrphansIsRestoredWhole(t *testing.T) {
	before := serve(t, commandLimits(t), "--redis", "embedded")
	before.command("client import records.jsonl").want(t, 0)
	exported := before.sortedExport()
	file := strings.Join(exported, "")

	withoutThePlan := strings.ReplaceAll(commandLimits(t), "value: pro", "value: gold")
	for _, limits := range []string{perHour(9), withoutThePlan} {
		s := serve(t, limits, "--redis", "embedded")
		runCommand(t, s.Admin, file, "client import").want(t, 1, "nothing was imported", "--keep-orphans")
		runCommand(t, s.Admin, file, "client import --keep-orphans").want(t, 0)
		if restored := s.sortedExport(); !slices.Equal(restored, exported) {
			t.Errorf("the records are %q, want %q", restored, exported)
		}
		for _, malformed := range []string{
			`{"domain": "old", "key": "user", "value": "a\tb", "parts": [{"kind": "ban"}]}`,
			`{"domain": "old", "key": "user", "value": "a", "parts": [{"kind": "limit", "name": "daily", "value": "many"}]}`,
		} {
			runCommand(t, s.Admin, malformed, "client import --keep-orphans").want(t, 1, "1 bad line")
		}
	}
}

func TestCommandsLoseNothingByASlip(t *testing.T) {
	s := serve(t, commandLimits(t), "--redis", "embedded", "--shadow-mode")
	s.command("client ban edge remote_address=203.0.113.9 --note forever").want(t, 0, "denies nothing yet")
	s.command("client unset edge remote_address=203.0.113.9 --exempt=false").want(t, 2, "take no value")
	runCommand(t, s.Admin, "203.0.113.9#first\n203.0.113.10\n", "client import --for 1h").want(t, 0, "1 longer ban stayed instead")
	s.command("client show edge remote_address=203.0.113.9").want(t, 0, "with no end", "forever")

	runCommand(t, s.Admin, "team#1 # a team\nother # why\n", "client import --key tenant").want(t, 0)
	s.command("client list --key tenant").want(t, 0, "tenant=team#1", "tenant=other")
	runCommand(t, s.Admin, `{"domain": "edge", "key": "tenant", "value": "a", "parts": [{"kind": "ban", "for": ""}]}`, "client import").want(t, 1, "not a duration")
	wantNotIn(t, s.command("client import list.txt --domain egde").want(t, 1, "edge").stderr, "bad line")
	s.command("client ban edge tenant=a --note a\u202eb").want(t, 1, "direction of text")
	tooWide := `{"domain": "edge", "key": "remote_address", "value": "203.0.113.7/2", "parts": [{"kind": "ban"}]}`
	runCommand(t, s.Admin, tooWide, "client import --keep-orphans").want(t, 1, "very wide range")
	s.command("client export --key tenat").want(t, 1, "no domain has the key")
	runCommand(t, s.Admin, s.sortedExport()[0]+`{"exported":4}`, "client import --check").want(t, 0, "4 records were exported, but the file has 1")

	s.command("client ban edge remote_address=2001:db8::1/128").want(t, 0)
	s.command("client ban edge remote_address=2001:db8::1").want(t, 0)
	s.command("client unban edge remote_address=2001:db8::1").want(t, 0, "2001:db8::/64", "removed ban")
	s.command("client unban edge remote_address=2001:db8::1").want(t, 0, "2001:db8::1/128", "removed ban")
}

func TestUnbanHoldsAgainstACopyThatIsWrittenBackLater(t *testing.T) {
	redis := startRedis(t)
	old := serve(t, commandLimits(t), "--redis", redis.URL())
	old.command("client ban edge tenant=acme").want(t, 0)
	old.Signal(syscall.SIGSTOP)
	redis.Do("flushall")
	serve(t, commandLimits(t), "--redis", redis.URL()).command("client unban edge tenant=acme").want(t, 0)
	old.Signal(syscall.SIGCONT)
	old.command("client list --banned").want(t, 0, "0 records")
}

func TestCommandsWhileRedisIsDown(t *testing.T) {
	redis := startRedis(t)
	s := serve(t, commandLimits(t), "--redis", redis.URL(), "--redis-timeout", "500ms")
	s.command("client ban edge tenant=acme").want(t, 0)
	redis.Kill()
	s.command("client unban edge tenant=acme").want(t, 1, "nothing was changed")
	s.command("client import list.txt").want(t, 1, "nothing was imported")
	s.command("client export").want(t, 0, `"acme"`, "may be out of date")
	s.command("client show edge tenant=acme").want(t, 0, "banned", "the usage could not be read")
	serve(t, commandLimits(t), "--redis", redis.URL()).command("client export").want(t, 1, "not loaded")
}

func TestCommandsSayWhatAnACLLacks(t *testing.T) {
	redis := startRedis(t)
	redis.Do("ACL", "SETUSER", "rls", "on", ">secret", "~rls:*", "+evalsha", "+eval", "+time", "+mget", "+psetex", "+del", "+info")
	s := serve(t, commandLimits(t), "--redis", "redis://rls:secret@"+redis.Addr)
	for _, command := range []string{"client ban edge tenant=acme", "client list", "client export", "client import --check list.txt"} {
		s.command(command).want(t, 1, "records do not work with this Redis")
	}
}

func TestAdminToken(t *testing.T) {
	const caller, operator = "Authorization: Bearer decide", "Authorization: Bearer manage"
	refund := request("d", "k=a")
	refund.Descriptors[0].IsNegativeHits = true

	s := serve(t, perHour(9), "--token", "decide", "--admin-token", "manage")
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusUnauthorized)
	askJSON(s.HTTP, request("d", "k=a"), caller).want(t, http.StatusOK)
	askJSON(s.HTTP, refund, caller).want(t, http.StatusForbidden, "admin token")
	askJSON(s.HTTP, refund, operator).want(t, http.StatusOK)
	for _, path := range []string{"/", "/v1/status", "/v1/clients", "/v1/clients/export", "/debug/pprof/"} {
		get(s.Admin, path, caller).want(t, http.StatusUnauthorized)
		get(s.Admin, path, operator).want(t, http.StatusOK)
	}
	s.command("client ban d k=a --token decide").want(t, 1, "RLS_ADMIN_TOKEN")
	s.command("client ban d k=a --token decide --admin-token manage").want(t, 0)

	onlyAdmin := serve(t, perHour(9), "--admin-token-file", testenv.WriteFile(t, filepath.Join(t.TempDir(), "token"), "manage\n"))
	askJSON(onlyAdmin.HTTP, request("d", "k=a")).want(t, http.StatusOK)
	askJSON(onlyAdmin.HTTP, refund).want(t, http.StatusForbidden)
	onlyAdmin.command("counter get d k=a").want(t, 1)
	onlyAdmin.command("explain --admin ADDR --admin-token manage d k=a").want(t, 0)

	s.command("serve --config limits.yaml --token same --admin-token same").want(t, 1, "the same as --token")
}

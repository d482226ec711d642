package e2e

import (
	"path/filepath"
	"testing"

	"rls/internal/testenv"
)

func TestNextJSExample(t *testing.T) {
	node, dir := testenv.Tool(t, "node"), t.TempDir()
	for name, content := range map[string]string{
		"rls.js":        testenv.ReadFile(t, testenv.Root("examples", "nextjs", "rls.js")),
		"middleware.js": testenv.ReadFile(t, testenv.Root("examples", "nextjs", "middleware.js")),
		"test.js":       testenv.ReadFile(t, "testdata/nextjs.js"),
		"package.json":  `{"type":"module"}`,
		// All that the example takes from Next.js.
		"node_modules/next/package.json": `{"type":"module","exports":{"./server":"./server.js"}}`,
		"node_modules/next/server.js":    "export const NextResponse = { next: (init) => new Response(null, init) };",
	} {
		testenv.WriteFile(t, filepath.Join(dir, name), content)
	}
	redis := startRedis(t)
	s := serve(t, shippedLimits(t), "--token", "right", "--redis", redis.URL())
	check := func(env ...string) {
		t.Helper()
		if log, code := run(t, testenv.Command{Path: node, Args: []string{"test.js"}, Dir: dir, Env: append(env, "RLS_URL=http://"+s.HTTP)}); code != 0 {
			t.Fatal(log)
		}
	}
	check("RLS_TOKEN=right")
	check("RLS_TOKEN=wrong", "EXPECT=refusals")
	redis.Kill()
	check("RLS_TOKEN=right", "EXPECT=refusals")
	s.Kill()
	check("RLS_TOKEN=right", "EXPECT=refusals")
}

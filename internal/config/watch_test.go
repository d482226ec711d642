package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"rls/internal/descriptors"
	"rls/internal/testenv"
)

func oneRule(key string, count int) string {
	return fmt.Sprintf("domain: edge\ndescriptors: [{key: %s, rate_limit: {unit: day, requests_per_unit: %d}}]\n", key, count)
}

// watched is a directory under a Watcher. Its clock is virtual.
type watched struct {
	*testing.T
	dir     string
	hangUp  chan os.Signal
	updates chan Update
}

func watch(t *testing.T, prepare func(*watched), test func(*watched)) {
	synctest.Test(t, func(t *testing.T) {
		w := &watched{t, t.TempDir(), make(chan os.Signal), make(chan Update, 100)}
		prepare(w)
		watcher := Watcher{Files: Files{Path: w.dir}, Defaults: descriptors.DefaultSettings}
		if first := watcher.Load(); first.Tree == nil {
			t.Fatal(first.Problems)
		}
		go watcher.Run(t.Context(), w.hangUp, func(u Update) { w.updates <- u })
		time.Sleep(time.Millisecond) // so that no step falls on a tick
		test(w)
	})
}

func oneFile(w *watched) { w.write("a.yaml", oneRule("a", 1)) }

func (w *watched) write(name, text string) { testenv.WriteFile(w, filepath.Join(w.dir, name), text) }

func (w *watched) remove(name string) { testenv.Must(w, os.Remove(filepath.Join(w.dir, name))) }

// within checks all the updates of the coming time: each is its rules, or a part of its error.
func (w *watched) within(d time.Duration, want ...string) {
	w.Helper()
	time.Sleep(d)
	synctest.Wait()
	if len(w.updates) != len(want) {
		w.Fatalf("%d updates, want %d", len(w.updates), len(want))
	}
	for _, text := range want {
		if u := <-w.updates; u.Tree != nil && outline(u.Tree) != text || u.Tree == nil && !strings.Contains(u.Problems.String(), text) {
			w.Fatalf("got %+v, want %s", u, text)
		}
	}
}

func TestChangeAppliesOnceWithinTwoSeconds(t *testing.T) {
	watch(t, oneFile, func(w *watched) {
		w.write("a.yaml", oneRule("a", 1))
		w.within(time.Minute)
		w.write("a.yaml", oneRule("a", 2))
		w.within(2*time.Second, "edge a: 2 per day")
		w.write("a.yaml", "domain: edge\ndescriptor: []")
		w.within(time.Minute, "a.yaml:2:1: unknown field")
		w.write("a.yaml", oneRule("a", 3))
		w.hangUp <- syscall.SIGHUP
		w.within(0, "edge a: 3 per day")
		w.within(time.Minute)
	})
}

func TestEditorsAndHalfWrittenFilesChangeNothing(t *testing.T) {
	watch(t, oneFile, func(w *watched) {
		for _, name := range []string{".a.yaml.swp", "a.yaml~", "#a.yaml#", "a.yaml.bak", "4913", "a_test.yaml", ".git/config"} {
			w.write(name, "not limits")
		}
		w.remove("a.yaml")
		w.within(550 * time.Millisecond)
		w.write("a.yaml", "domain: edge\n")
		w.within(500 * time.Millisecond)
		w.write("a.yaml", oneRule("a", 2))
		w.within(2*time.Second, "edge a: 2 per day")
	})
}

func TestSecondFileThatIsEmptyAtFirst(t *testing.T) {
	watch(t, oneFile, func(w *watched) {
		w.write("more/b", "")
		w.within(5*time.Second, "the file is empty")
		w.write("more/b", oneRule("b", 2))
		w.within(2*time.Second, "edge a: 1 per day\nedge b: 2 per day")
	})
}

func TestDeletedFileTakesItsLimitsUnlessNoneWouldBeLeft(t *testing.T) {
	watch(t, func(w *watched) {
		oneFile(w)
		w.write("b.yaml", oneRule("b", 2))
		w.write("keys.yaml", "domain: edge")
	}, func(w *watched) {
		w.remove("a.yaml")
		w.within(2*time.Second, "edge b: 2 per day")
		w.remove("b.yaml")
		w.within(2*time.Second, "no limit would be left")
		w.remove("keys.yaml")
		w.within(2*time.Second, "no limit files")
	})
}

func TestConfigMapSwaps(t *testing.T) {
	publish := func(w *watched, count int) {
		copyName := fmt.Sprint("..2027_01_02_", count)
		w.write(copyName+"/config.yaml", oneRule("a", count))
		testenv.Must(w, os.Symlink(copyName, filepath.Join(w.dir, "..data_tmp")))
		testenv.Must(w, os.Rename(filepath.Join(w.dir, "..data_tmp"), filepath.Join(w.dir, "..data")))
		testenv.Must(w, os.RemoveAll(filepath.Join(w.dir, fmt.Sprint("..2027_01_02_", count-1))))
	}
	watch(t, func(w *watched) {
		publish(w, 1)
		testenv.Must(w, os.Symlink("..data/config.yaml", filepath.Join(w.dir, "config.yaml")))
	}, func(w *watched) {
		for count := 2; count <= 4; count++ {
			publish(w, count)
			w.within(2*time.Second, fmt.Sprintf("edge a: %d per day", count))
		}
	})
}

func TestStemAndLinks(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"config.yaml", "config/a", "configured.yaml", "other/b"} {
		testenv.WriteFile(t, filepath.Join(dir, name), "")
	}
	testenv.Must(t, os.Symlink(".", filepath.Join(dir, "config", "loop")))
	paths, err := Files{Path: dir, Stem: "config"}.List()
	if got := strings.ReplaceAll(fmt.Sprint(paths), dir, ""); err != nil || got != "[/config/a /config.yaml]" {
		t.Errorf("got %s, %v", got, err)
	}
}

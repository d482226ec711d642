package config

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"
	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

// Suite is a *_test.yaml file.
type Suite struct {
	// Limits is where the limits under test are.
	Limits    Files
	Scenarios []Scenario
}

// Scenario is steps that run in order on empty counters.
type Scenario struct {
	Name  string
	At    descriptors.Position
	Start time.Time
	Steps []Step
}

// Verdict is what a call comes to.
type Verdict string

// The verdicts. A call is Admitted only if each of its descriptors reaches a rule.
const (
	Admitted  Verdict = "admitted"
	Denied    Verdict = "denied"
	Unmatched Verdict = "unmatched"
)

// Step is a wait, a release of the latest token, or else a call.
type Step struct {
	At   descriptors.Position
	Wait time.Duration

	Release         bool
	Status, Details string

	// Domain is empty where the limits have only one.
	Domain string
	Call   [][]descriptors.Entry
	Times  int
	Cost   uint32
	// OwnCost is each descriptor's own hits_addend.
	OwnCost *uint64
	Refund  bool

	Expect Verdict
	// These are checked on the last of the calls, where they are set.
	Remaining, RetryAfter *uint64
	DeniedBy              string
}

var (
	suiteShape    = shape{what: "a test file", fields: []string{"config", "domain", "tests"}}
	scenarioShape = shape{what: "an item of tests", fields: []string{"name", "start", "steps"}}
	waitShape     = shape{what: "a step", fields: []string{"wait"}}
	releaseShape  = shape{what: "a step", fields: []string{"release", "details"}}
	callShape     = shape{what: "a step", fields: []string{
		"call", "wait", "release", "domain", "times", "cost", "own_cost", "refund", "expect", "remaining", "retry_after", "denied_by",
	}}

	// defaultStart begins a year and a week, and so every fixed window of one unit.
	defaultStart = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// FindSuites returns the test files below a directory, a test file itself, or the one beside a limit file.
func FindSuites(path string) ([]string, error) {
	paths, err := Files{Path: path}.find(testFile.MatchString)
	if len(paths) == 1 && !testFile.MatchString(paths[0]) {
		extension := filepath.Ext(path)
		return Files{Path: strings.TrimSuffix(path, extension) + "_test" + extension}.find(testFile.MatchString)
	}
	if err == nil && paths == nil {
		err = errors.New("there is no *_test.yaml file in it")
	}
	return paths, err
}

// LoadSuite reads a test file. The suite is of no use if there are errors.
func LoadSuite(source Source) (Suite, Problems) {
	r := reader{source: &source}
	suite := Suite{Limits: limitsBeside(source.Name)}
	docs, ok := source.documents(&r.report)
	for _, doc := range docs {
		fs, _ := r.object(doc, &suiteShape)
		if path := r.text(fs.get("config")); filepath.IsAbs(path) {
			suite.Limits.Path = path
		} else if path != "" {
			suite.Limits.Path = filepath.Join(filepath.Dir(source.Name), path)
		}
		for _, item := range r.list(fs.get("tests")) {
			suite.Scenarios = append(suite.Scenarios, r.scenario(item, r.text(fs.get("domain"))))
		}
	}
	if ok && r.errors == 0 && suite.Scenarios == nil {
		r.errorAt(source.position(1, 1), "the file has no tests; list them under tests")
	}
	return suite, r.sorted()
}

// limitsBeside returns limits.yaml for limits_test.yaml, or else their directory.
func limitsBeside(testPath string) Files {
	path := testFile.ReplaceAllString(testPath, filepath.Ext(testPath))
	if _, err := os.Stat(path); err != nil {
		path = filepath.Dir(testPath)
	}
	return Files{Path: path}
}

func (r *reader) scenario(item *yaml.Node, domain string) Scenario {
	fs, ok := r.object(item, &scenarioShape)
	s := Scenario{Name: r.text(fs.get("name")), At: r.at(item), Start: defaultStart}
	if f := fs.get("start"); f.present() {
		start := yaml.Node{Kind: yaml.ScalarNode, Value: f.value.Value} // quoted or not
		if start.Decode(&s.Start) != nil || s.Start.Year() < 2000 || s.Start.Year() > 2200 {
			r.errorf(f.value, "start must be a time from 2000 to 2200, as in 2027-01-31T23:00:00Z, not %s", describe(f.value))
		}
	}
	for _, step := range r.list(fs.get("steps")) {
		s.Steps = append(s.Steps, r.step(step, domain))
	}
	if ok && (s.Name == "" || s.Steps == nil) {
		r.errorf(item, "a test needs a name and steps")
	}
	return s
}

func (r *reader) step(item *yaml.Node, domain string) Step {
	step := Step{At: r.at(item)}
	switch fs, ok := r.mapping(item, "a step"); {
	case !ok:
	case fs.get("wait").present():
		r.object(item, &waitShape)
		var err error
		step.Wait, err = str2duration.ParseDuration(strings.ReplaceAll(r.text(fs.get("wait")), " ", ""))
		if err != nil || step.Wait <= 0 {
			r.errorf(fs.get("wait").value, "wait must be a time such as 500ms, 59s, 1h30m or 7d, not %s", describe(fs.get("wait").value))
		}
	case fs.get("release").present():
		r.object(item, &releaseShape)
		step.Release, step.Status, step.Details = true, r.text(fs.get("release")), r.text(fs.get("details"))
	default:
		r.object(item, &callShape)
		r.call(fs, &step)
		if step.Domain == "" {
			step.Domain = domain
		}
		if step.Call == nil {
			r.errorf(item, "a step needs call, wait or release")
		}
	}
	return step
}

func (r *reader) call(fs fields, step *Step) {
	optional := func(name string) *uint64 {
		if f := fs.get(name); f.present() {
			return new(r.number(f, 0, maxCount, 0))
		}
		return nil
	}
	step.Domain, step.DeniedBy = r.text(fs.get("domain")), r.text(fs.get("denied_by"))
	step.Times = int(r.number(fs.get("times"), 1, 1_000_000, 1))
	step.Cost = uint32(r.number(fs.get("cost"), 1, math.MaxUint32, 1))
	step.OwnCost, step.Refund = optional("own_cost"), r.flag(fs.get("refund"))
	step.Remaining, step.RetryAfter = optional("remaining"), optional("retry_after")
	step.Expect = choose(r, fs.get("expect"), Admitted, Admitted, Denied, Unmatched)
	for _, item := range r.items(fs.get("call")) {
		step.Call = append(step.Call, r.descriptor(item))
	}
}

// descriptor reads "key=value key=value", or a mapping for values with spaces in them.
func (r *reader) descriptor(f field) (entries []descriptors.Entry) {
	if f.value.Kind == yaml.MappingNode {
		fs, _ := r.mapping(f.value, f.name)
		for _, entry := range fs {
			entries = append(entries, descriptors.Entry{Key: entry.name, Value: r.text(entry)})
		}
		return entries
	}
	entries, err := descriptors.ParseEntries(strings.Fields(r.text(f)))
	if err != nil {
		r.errorf(f.value, "%v; write a descriptor as route=login remote_address=192.0.2.1", err)
	}
	return entries
}

package config

import (
	"cmp"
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

// Scenario is a list of steps that run in order, starting with empty counters.
type Scenario struct {
	Name  string
	At    descriptors.Position
	Start time.Time
	Steps []Step
}

// Verdict is the outcome of a call.
type Verdict string

// The verdicts. A call is Admitted only if each of its descriptors reaches a rule, and a request if it reaches one.
const (
	Admitted  Verdict = "admitted"
	Denied    Verdict = "denied"
	Unmatched Verdict = "unmatched"
)

// Step is a wait if Wait is set, a release of the latest token if Release is set, a change of a record if Record is
// set, or otherwise a call.
type Step struct {
	At   descriptors.Position
	Wait time.Duration

	Record *RecordStep

	Release         bool
	Status, Details string

	// Domain may be empty if the limits have only one domain.
	Domain string
	// A call has either descriptors, in Call, or a Request.
	Call    [][]descriptors.Entry
	Request *descriptors.WholeRequest
	Times   int
	Cost    uint32
	// OwnCost is each descriptor's own hits_addend.
	OwnCost *uint64
	Refund  bool

	Expect Verdict
	// Each of these, if set, is checked against the last of the Times calls.
	Remaining, RetryAfter *uint64
	DeniedBy              string
}

var (
	suiteFields    = &allowedFields{what: "a test file", names: []string{"config", "domain", "tests"}}
	scenarioFields = &allowedFields{what: "an item of tests", names: []string{"name", "start", "steps"}}
	waitFields     = &allowedFields{what: "a step", names: []string{"wait"}}
	releaseFields  = &allowedFields{what: "a step", names: []string{"release", "details"}}
	callFields     = &allowedFields{what: "a step", names: []string{
		"call", "request", "wait", "release", "set", "ban", "unban", "domain", "times", "cost", "own_cost", "refund", "expect", "remaining", "retry_after", "denied_by",
	}}
	requestFields = &allowedFields{what: "a step", names: append([]string{"address", "headers", "claims", "body"}, callFields.names...)}

	// defaultStart is the start of both a year and a week, so every fixed window of one unit starts then too.
	defaultStart = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// FindSuites returns the test files for a path. For a directory, these are all the test files below it. For a test
// file, it is that file. For a limit file, it is the test file beside it.
func FindSuites(path string) ([]string, error) {
	paths, err := Files{Path: path}.find(testFileName.MatchString)
	if len(paths) == 1 && !testFileName.MatchString(paths[0]) {
		extension := filepath.Ext(path)
		return Files{Path: strings.TrimSuffix(path, extension) + "_test" + extension}.find(testFileName.MatchString)
	}
	if err == nil && paths == nil {
		err = errors.New("there is no *_test.yaml file in it")
	}
	return paths, err
}

// LoadSuite decodes a test file. The suite must not be used if any problem is an error.
func LoadSuite(source Source) (Suite, Problems) {
	d := decoder{source: &source}
	suite := Suite{Limits: limitsBeside(source.Name)}
	docs, ok := source.parse(&d.report)
	for _, doc := range docs {
		fs, _ := d.strictMapping(doc, suiteFields)
		if path := d.text(fs.get("config")); filepath.IsAbs(path) {
			suite.Limits.Path = path
		} else if path != "" {
			suite.Limits.Path = filepath.Join(filepath.Dir(source.Name), path)
		}
		for _, item := range d.list(fs.get("tests")) {
			suite.Scenarios = append(suite.Scenarios, d.scenario(item, d.text(fs.get("domain"))))
		}
	}
	if ok && d.errorCount == 0 && suite.Scenarios == nil {
		d.errorAt(source.position(1, 1), "the file has no tests; list them under tests")
	}
	return suite, d.sorted()
}

// limitsBeside returns the default limits for a test file: limits.yaml for limits_test.yaml if it exists, and
// otherwise the whole directory.
func limitsBeside(testPath string) Files {
	path := testFileName.ReplaceAllString(testPath, filepath.Ext(testPath))
	if _, err := os.Stat(path); err != nil {
		path = filepath.Dir(testPath)
	}
	return Files{Path: path}
}

func (d *decoder) scenario(item *yaml.Node, domain string) Scenario {
	fs, ok := d.strictMapping(item, scenarioFields)
	s := Scenario{Name: d.text(fs.get("name")), At: d.position(item), Start: defaultStart}
	if f := fs.get("start"); f.present() {
		s.Start = d.startTime(f)
	}
	for _, step := range d.list(fs.get("steps")) {
		s.Steps = append(s.Steps, d.step(step, domain))
	}
	if ok && (s.Name == "" || s.Steps == nil) {
		d.errorf(item, "a test needs a name and steps")
	}
	return s
}

func (d *decoder) startTime(f field) time.Time {
	// Copying the text into a plain scalar makes a quoted time decode like an unquoted one.
	plain := yaml.Node{Kind: yaml.ScalarNode, Value: f.value.Value}
	start := defaultStart
	err := plain.Decode(&start)
	if err != nil || start.Year() < 2000 || start.Year() > 2200 {
		d.errorf(f.value, "start must be a time from 2000 to 2200, as in 2027-01-31T23:00:00Z, not %s", describeYAML(f.value))
	}
	return start
}

func (d *decoder) step(item *yaml.Node, defaultDomain string) Step {
	at := d.position(item)
	// The kind of step decides which fields are allowed, so they are checked once that is known.
	fs, ok := d.mapping(item, "a step")
	switch {
	case !ok:
		return Step{At: at}
	case fs.get("wait").present():
		d.strictMapping(item, waitFields)
		return Step{At: at, Wait: d.waitTime(fs.get("wait"))}
	case fs.get("release").present():
		d.strictMapping(item, releaseFields)
		return Step{At: at, Release: true, Status: d.text(fs.get("release")), Details: d.text(fs.get("details"))}
	case fs.get("set").present(), fs.get("ban").present(), fs.get("unban").present():
		return Step{At: at, Domain: cmp.Or(d.text(fs.get("domain")), defaultDomain), Record: d.recordStep(item, fs)}
	case fs.get("request").present():
		d.strictMapping(item, requestFields)
		return d.callStep(item, fs, defaultDomain)
	default:
		d.strictMapping(item, callFields)
		return d.callStep(item, fs, defaultDomain)
	}
}

func (d *decoder) waitTime(f field) time.Duration {
	wait, err := str2duration.ParseDuration(strings.ReplaceAll(d.text(f), " ", ""))
	if err != nil || wait <= 0 {
		d.errorf(f.value, "%s must be a time such as 500ms, 59s, 1h30m or 7d, not %s", f.name, describeYAML(f.value))
	}
	return wait
}

func (d *decoder) callStep(item *yaml.Node, fs fields, defaultDomain string) Step {
	step := Step{
		At:         d.position(item),
		Domain:     cmp.Or(d.text(fs.get("domain")), defaultDomain),
		DeniedBy:   d.text(fs.get("denied_by")),
		Times:      int(d.number(fs.get("times"), 1, 1_000_000, 1)),
		Cost:       uint32(d.number(fs.get("cost"), 1, math.MaxUint32, 1)),
		OwnCost:    d.optionalCount(fs.get("own_cost")),
		Refund:     d.boolean(fs.get("refund")),
		Remaining:  d.optionalCount(fs.get("remaining")),
		RetryAfter: d.optionalCount(fs.get("retry_after")),
		Expect:     choose(d, fs.get("expect"), Admitted, Admitted, Denied, Unmatched),
	}
	for _, f := range d.items(fs.get("call")) {
		step.Call = append(step.Call, d.descriptor(f))
	}
	if fs.get("request").present() {
		step.Request = d.request(fs)
	}
	if (step.Call == nil) == (step.Request == nil) {
		d.errorf(item, "a step needs exactly one of request, call, wait, release, set, ban and unban")
	}
	return step
}

// optionalCount returns nil if the field is absent.
func (d *decoder) optionalCount(f field) *uint64 {
	if !f.present() {
		return nil
	}
	return new(d.number(f, 0, descriptors.MaxCount, 0))
}

// descriptor decodes either the text "key=value key=value" or a mapping, which allows values with spaces.
func (d *decoder) descriptor(f field) (entries []descriptors.Entry) {
	if f.value.Kind == yaml.MappingNode {
		fs, _ := d.mapping(f.value, f.name)
		for _, entry := range fs {
			entries = append(entries, descriptors.Entry{Key: entry.name, Value: d.text(entry)})
		}
		return entries
	}
	entries, err := descriptors.ParseEntries(strings.Fields(d.text(f)))
	if err != nil {
		d.errorf(f.value, "%v; write a descriptor as route=login remote_address=192.0.2.1", err)
	}
	return entries
}

package admin

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"time"

	"rls/internal/clients"
)

const jsonLinesType = "application/jsonl"

// MaxListedProblems is the most lines of an import whose problems are spelt out.
const MaxListedProblems = 20

// NewRecord is one line of an import.
type NewRecord struct {
	clients.Client
	Parts []NewPart `json:"parts"`
}

// ImportOptions are the parameters of an import.
type ImportOptions struct {
	CheckOnly bool
	// KeepOrphans also takes the parts whose domain, key, attribute or limit is not in the limits.
	KeepOrphans bool
	// KeepLongerBans leaves a ban as it is if it ends later than the imported one.
	KeepLongerBans bool
}

func readImportOptions(r *http.Request) (ImportOptions, error) {
	var options ImportOptions
	query, err := readQuery(r, "check", "keep_orphans", "keep_longer_bans")
	if err != nil {
		return options, err
	}
	for name, option := range options.parameters() {
		*option, err = boolParameter(query, name)
		if err != nil {
			return options, err
		}
	}
	return options, nil
}

func (o *ImportOptions) parameters() map[string]*bool {
	return map[string]*bool{"check": &o.CheckOnly, "keep_orphans": &o.KeepOrphans, "keep_longer_bans": &o.KeepLongerBans}
}

// ImportCounts says what an import wrote, or would write.
type ImportCounts struct {
	// Records counts the lines that have a part in force, and Parts those parts.
	Records int `json:"records"`
	Parts   int `json:"parts"`
	// ExpiredRecords counts the lines whose parts have all expired, and ExpiredParts the expired parts of all lines.
	ExpiredRecords int `json:"expired_records"`
	ExpiredParts   int `json:"expired_parts"`
	// KeptBans counts the parts that are not written, because the client has a longer ban.
	KeptBans int `json:"kept_bans,omitempty"`
}

// Add adds the counts of another batch.
func (c *ImportCounts) Add(other ImportCounts) {
	c.Records += other.Records
	c.Parts += other.Parts
	c.ExpiredRecords += other.ExpiredRecords
	c.ExpiredParts += other.ExpiredParts
	c.KeptBans += other.KeptBans
}

// LineProblem is the mistake in one line of an import. Lines count from 1.
type LineProblem struct {
	Line    int    `json:"line"`
	Field   string `json:"field,omitempty"`
	Message string `json:"error"`
}

// importBatch checks every line of the body, and writes them only if all are right.
func (o Options) importBatch(r *http.Request) (ImportCounts, error) {
	options, err := readImportOptions(r)
	if err != nil {
		return ImportCounts{}, err
	}
	body, err := readBody(r)
	if err != nil {
		return ImportCounts{}, err
	}
	check, err := o.newChecker()
	if err != nil {
		return ImportCounts{}, err
	}
	b := batch{check: check, keepOrphans: options.KeepOrphans, now: o.Clients.Now(), indexes: map[partOfClient]int{}}
	if err := b.addLines(body); err != nil {
		return ImportCounts{}, err
	}
	// A check syncs too, so that it fails where records cannot work.
	if err := o.syncForWrite(r.Context()); err != nil {
		return ImportCounts{}, err
	}
	if options.KeepLongerBans {
		all := len(b.changes)
		b.changes = slices.DeleteFunc(b.changes, o.shortensABan)
		b.counts.KeptBans = all - len(b.changes)
	}
	if options.CheckOnly {
		return b.counts, nil
	}
	return b.counts, o.apply(r.Context(), b.changes)
}

func (o Options) shortensABan(change clients.Change) bool {
	if change.Part.Kind != clients.Ban || change.Part.Expires.IsZero() {
		return false
	}
	return slices.ContainsFunc(o.Clients.Get(change.Client).Parts, func(part clients.Part) bool {
		return part.Kind == clients.Ban && (part.Expires.IsZero() || part.Expires.After(change.Part.Expires))
	})
}

// batch collects the changes of one call.
type batch struct {
	check       checker
	keepOrphans bool
	now         time.Time
	counts      ImportCounts
	changes     []clients.Change
	// indexes has the place of each part in changes.
	indexes map[partOfClient]int
}

type partOfClient struct {
	client clients.Client
	name   PartName
}

func (b *batch) addLines(text []byte) error {
	refusal := &Error{Status: http.StatusBadRequest, Message: "nothing was imported, because some lines are wrong"}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		err := b.addLine(bytes.TrimSpace(line))
		if err == nil {
			continue
		}
		refusal.BadLines++
		if len(refusal.Problems) < MaxListedProblems {
			problem := asError(err)
			refusal.Problems = append(refusal.Problems, LineProblem{Line: number, Field: problem.Field, Message: problem.Message})
		}
	}
	if refusal.BadLines > 0 {
		return refusal
	}
	return nil
}

func (b *batch) addLine(line []byte) error {
	if len(line) == 0 {
		return nil
	}
	if IsExportSummary(line) {
		return decodeStrictly(line, new(ExportSummary))
	}
	var record NewRecord
	if err := decodeStrictly(line, &record); err != nil {
		return err
	}
	if len(record.Parts) == 0 || len(record.Parts) > maxParts {
		return badField("parts", "a record has from 1 to %d parts", maxParts)
	}
	// What has expired is skipped even if the limits no longer have its client.
	client, clientErr := b.resolve(record.Client)
	inForce := 0
	for i, newPart := range record.Parts {
		field := fmt.Sprintf("parts[%d]", i)
		part, err := newPart.parse(field, b.now)
		switch {
		case err != nil:
			return err
		case hasExpired(part, b.now):
			b.counts.ExpiredParts++
			continue
		case clientErr != nil:
			return clientErr
		}
		change := clients.Change{Client: client, Part: part}
		if err := b.checkChange(change); err != nil {
			return badField(field, "%v", err)
		}
		b.put(change)
		inForce++
	}
	b.counts.Parts += inForce
	if inForce == 0 {
		b.counts.ExpiredRecords++
	} else {
		b.counts.Records++
	}
	return nil
}

// resolve takes an orphan's value as it is written. A bad value under a known key is still a mistake.
func (b *batch) resolve(written clients.Client) (clients.Client, error) {
	client, err := b.check.resolve(written)
	if err != nil && b.keepOrphans && b.check.checkKey(written.Domain, written.Key) != nil {
		return written, nil
	}
	return client, err
}

func (b *batch) checkChange(change clients.Change) error {
	if b.keepOrphans {
		return clients.CheckStorable(change.Client, change.Part)
	}
	return b.check.Check(change)
}

// put adds a change, in place of any earlier one to the same part.
func (b *batch) put(change clients.Change) {
	key := partOfClient{client: change.Client, name: nameOf(change.Part)}
	if index, isRepeated := b.indexes[key]; isRepeated {
		b.changes[index] = change
		return
	}
	b.indexes[key] = len(b.changes)
	b.changes = append(b.changes, change)
}

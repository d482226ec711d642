package admin

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"rls/internal/clients"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

// RecordPage is one page of records, sorted by domain, key and value.
type RecordPage struct {
	Records []clients.Record `json:"records"`
	// Matches counts the records on all pages.
	Matches int `json:"matches"`
	// Next is the cursor of the next page. It is empty on the last.
	Next     string   `json:"next,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

func (o Options) list(r *http.Request) (RecordPage, error) {
	query, err := readQuery(r, slices.Concat(filterParameters, []string{"limit", "after"})...)
	if err != nil {
		return RecordPage{}, err
	}
	size, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultPageSize)))
	if err != nil || size < 1 || size > maxPageSize {
		return RecordPage{}, badField("limit", "limit is a number from 1 to %d", maxPageSize)
	}
	after, err := parseCursor(query.Get("after"))
	if err != nil {
		return RecordPage{}, err
	}
	warning, err := o.syncForRead(r.Context())
	if err != nil {
		return RecordPage{}, err
	}
	filter, err := o.parseFilter(query)
	if err != nil {
		return RecordPage{}, err
	}
	page := o.pageAfter(after, size, filter)
	if warning != "" {
		page.Warnings = []string{warning}
	}
	return page, nil
}

// pageAfter reads every record, since they are kept in no order, but holds only the first size+1 at any time. The
// extra one shows that there is a next page.
func (o Options) pageAfter(after clients.Client, size int, filter Filter) RecordPage {
	page := RecordPage{Records: []clients.Record{}}
	for record := range o.Clients.All() {
		if !filter.matches(record) {
			continue
		}
		page.Matches++
		isPastPage := len(page.Records) > size && compareTo(page.Records[size], record.Client) < 0
		if isPastPage || compareTo(record, after) <= 0 {
			continue
		}
		index, _ := slices.BinarySearchFunc(page.Records, record.Client, compareTo)
		page.Records = slices.Insert(page.Records, index, record)
		page.Records = page.Records[:min(len(page.Records), size+1)]
	}
	if len(page.Records) > size {
		page.Records = page.Records[:size]
		page.Next = cursorOf(page.Records[size-1].Client)
	}
	return page
}

func compareTo(record clients.Record, client clients.Client) int {
	return cmp.Or(strings.Compare(record.Domain, client.Domain), strings.Compare(record.Key, client.Key), strings.Compare(record.Value, client.Value))
}

// cursorOf names a place in the order of records. It is valid on every replica, and after that record is removed.
func cursorOf(client clients.Client) string {
	return base64.RawURLEncoding.EncodeToString([]byte(client.Domain + "\t" + client.Key + "\t" + client.Value))
}

// parseCursor returns the zero Client, which comes before all others, for the empty cursor.
func parseCursor(cursor string) (clients.Client, error) {
	if cursor == "" {
		return clients.Client{}, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	words := strings.Split(string(text), "\t")
	if err != nil || len(words) != 3 {
		return clients.Client{}, badField("after", "after must be the cursor that an earlier page gave")
	}
	return clients.Client{Domain: words[0], Key: words[1], Value: words[2]}, nil
}

package admin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"rls/internal/clients"
	"rls/internal/service"
)

// Domains returns the first of the domains that the limits have.
func (c Client) Domains(ctx context.Context) ([]string, error) {
	type domainsOfStatus struct {
		Domains []string `json:"domains"`
	}
	status, err := fetch[domainsOfStatus](ctx, c, call{method: http.MethodGet, path: statusPath})
	return status.Domains, err
}

// Explain returns the rules that a descriptor or a request reaches.
func (c Client) Explain(ctx context.Context, request ExplainRequest) (Explanation, error) {
	return post[Explanation](ctx, c, explainPath, request)
}

// Inspect returns a descriptor's counters without changing them.
func (c Client) Inspect(ctx context.Context, descriptor Descriptor) (service.Counters, error) {
	return post[service.Counters](ctx, c, inspectPath, descriptor)
}

// Reset empties a descriptor's counters, and returns their new state.
func (c Client) Reset(ctx context.Context, descriptor Descriptor) (service.Counters, error) {
	return post[service.Counters](ctx, c, resetPath, descriptor)
}

// Show returns a client's record and its usage.
func (c Client) Show(ctx context.Context, client clients.Client) (ClientDetails, error) {
	return post[ClientDetails](ctx, c, showPath, client)
}

// Change sets and removes parts of a record.
func (c Client) Change(ctx context.Context, request ChangeRequest) (ChangeResult, error) {
	return post[ChangeResult](ctx, c, changePath, request)
}

// List returns the page of records that follows a cursor, or the first page if that is empty.
func (c Client) List(ctx context.Context, filter Filter, size int, after string) (RecordPage, error) {
	query := filter.query()
	query.Set("limit", strconv.Itoa(size))
	query.Set("after", after)
	return fetch[RecordPage](ctx, c, call{method: http.MethodGet, path: listPath, query: query})
}

// Import checks a batch of JSON lines, and writes it unless options.CheckOnly is set. If lines are wrong, the error is an
// *Error with Problems.
func (c Client) Import(ctx context.Context, lines []byte, options ImportOptions) (ImportCounts, error) {
	query := url.Values{}
	for name, option := range options.parameters() {
		query.Set(name, strconv.FormatBool(*option))
	}
	return fetch[ImportCounts](ctx, c, call{method: http.MethodPost, path: importPath, query: query, contentType: jsonLinesType, body: lines})
}

// Export writes records to w as JSON lines. It returns an error unless it has written them all.
func (c Client) Export(ctx context.Context, filter Filter, w io.Writer) (ExportSummary, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(exportStallTimeout, func() { cancel(fmt.Errorf("nothing moved for %s", exportStallTimeout)) })
	defer watchdog.Stop()
	body, err := c.open(ctx, call{method: http.MethodGet, path: exportPath, query: filter.query()})
	if err != nil {
		return ExportSummary{}, err
	}
	defer body.Close()

	lines := bufio.NewReaderSize(body, MaxBodyBytes)
	for written := 0; ; written++ {
		line, err := lines.ReadSlice('\n')
		if err == nil && IsExportSummary(line) {
			return parseSummary(line, written)
		}
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err == nil {
			_, err = w.Write(line)
		}
		if err != nil {
			return ExportSummary{}, fmt.Errorf("the export is incomplete, and stopped after %d records: %w", written, err)
		}
		watchdog.Reset(exportStallTimeout)
	}
}

func parseSummary(line []byte, received int) (ExportSummary, error) {
	var summary ExportSummary
	if err := json.Unmarshal(line, &summary); err != nil {
		return summary, fmt.Errorf("the export's last line could not be read: %w", err)
	}
	if summary.Exported != received {
		return summary, fmt.Errorf("the export is incomplete: the service sent %d records, and %d arrived", summary.Exported, received)
	}
	return summary, nil
}

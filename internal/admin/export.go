package admin

import (
	"bufio"
	"bytes"
	"net/http"
	"time"
)

// exportStallTimeout is how long either side of an export waits for the other to move.
const exportStallTimeout = time.Minute

// ExportSummary is the last line of an export. Without it the export is incomplete, whatever a proxy on the way says.
type ExportSummary struct {
	Exported int      `json:"exported"`
	Warnings []string `json:"warnings,omitempty"`
}

// IsExportSummary reports whether a line of an export is its ExportSummary.
func IsExportSummary(line []byte) bool { return bytes.HasPrefix(line, []byte(`{"exported":`)) }

// export streams the records as JSON lines, in no order.
func (o Options) export(w http.ResponseWriter, r *http.Request) {
	query, err := readQuery(r, filterParameters...)
	if err != nil {
		writeError(w, err)
		return
	}
	warning, err := o.syncForRead(r.Context())
	if err != nil {
		writeError(w, err)
		return
	}
	filter, err := o.parseFilter(query)
	if err != nil {
		writeError(w, err)
		return
	}

	var summary ExportSummary
	if warning != "" {
		summary.Warnings = []string{warning}
	}
	w.Header().Set("Content-Type", jsonLinesType)
	out := bufio.NewWriterSize(deadlineExtender{w}, 64<<10)
	encoder := newEncoder(out)
	for record := range o.Clients.All() {
		if !filter.matches(record) {
			continue
		}
		if encoder.Encode(record) != nil {
			panic(http.ErrAbortHandler) // This breaks the connection, so that the answer cannot look complete.
		}
		summary.Exported++
	}
	if encoder.Encode(summary) != nil || out.Flush() != nil {
		panic(http.ErrAbortHandler)
	}
}

// deadlineExtender gives each write its own deadline. The server's write timeout covers the whole answer, and would
// cut a long export short.
type deadlineExtender struct{ w http.ResponseWriter }

func (d deadlineExtender) Write(p []byte) (int, error) {
	if err := http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(exportStallTimeout)); err != nil {
		return 0, err
	}
	return d.w.Write(p)
}

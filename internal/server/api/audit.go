package api

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	csvType       = "text/csv"
	jsonLinesType = "application/jsonl"
)

func auditRoutes(a *router) {
	a.tag = "Audit"
	answer(a, endpoint{route: "GET /audit", right: auth.ReadAudit, id: "list-audit", summary: "List the audit, newest first"}, listAudit)
	stream(a, endpoint{route: "GET /audit/export", right: auth.ReadAudit, id: "export-audit", summary: "Export all of the audit that matches", gives: []string{csvType, jsonLinesType}}, exportAudit)
}

// AuditParams narrow the audit, on its page and in the API.
type AuditParams struct {
	Actor   string `query:"actor" doc:"The exact name of a person or a token."`
	Tenant  string `query:"tenant"`
	Session string `query:"session" doc:"Its id, or tenant/id."`
	Action  string `query:"action" example:"file.viewed" doc:"One action, or looks for every view, follow and download."`
	Since   string `query:"since" example:"2026-01-31" doc:"An RFC 3339 time, or a day in UTC."`
	Until   string `query:"until" doc:"An RFC 3339 time, which is left out, or a day in UTC, which is included."`
}

// Filter checks the parameters.
func (p AuditParams) Filter() (auth.Filter, error) {
	since, badSince := timeOrDay("since", p.Since, 0)
	until, badUntil := timeOrDay("until", p.Until, 24*time.Hour)
	filter := auth.Filter{
		Actor: strings.TrimSpace(p.Actor), Tenant: fleet.Tenant(strings.TrimSpace(p.Tenant)),
		Session: fleet.SessionID(strings.TrimSpace(p.Session)), Action: auth.Action(strings.ToLower(strings.TrimSpace(p.Action))),
		Since: since, Until: until,
	}
	if tenant, id, both := strings.Cut(string(filter.Session), "/"); both {
		if filter.Tenant != "" && string(filter.Tenant) != tenant {
			return filter, errs.Invalid("session %.300q is not one of tenant %.150q", filter.Session, filter.Tenant).WithRemedy("Give only one of the two.")
		}
		filter.Tenant, filter.Session = fleet.Tenant(tenant), fleet.SessionID(id)
	}
	// An empty answer to a mistyped filter would read as "nobody did".
	if filter.Action != "" && filter.Action != auth.AnyLook && !slices.Contains(auth.Actions(), filter.Action) {
		return filter, errs.Invalid("action %.50q is not one that the audit records", p.Action).WithRemedy("The audit page lists them, such as file.viewed.")
	}
	if !until.IsZero() && !since.Before(until) {
		return filter, errs.Invalid("since must be before until")
	}
	return filter, cmp.Or(badSince, badUntil)
}

func timeOrDay(field, text string, intoDay time.Duration) (time.Time, error) {
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return day.Add(intoDay), nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil && text != "" {
		return t, errs.Invalid("%s must be like 2026-01-31 or 2026-01-31T09:00:00Z, not %.50q", field, text)
	}
	return t, nil
}

type auditEntryJSON struct {
	Action auth.Action `json:"action" example:"file.viewed"`
	ChangeJSON
	EncodedPath string `json:"encoded_path,omitempty" doc:"The exact path, percent-encoded, if it is not UTF-8."`
	From        string `json:"from" doc:"The caller's address."`
}

func auditEntryJSONOf(e auth.Entry) auditEntryJSON {
	return auditEntryJSON{e.Type, changeJSON(e), encodedPath(e.Path), e.Actor.From}
}

// encodedPath is empty for a path that JSON can carry as it is.
func encodedPath(path workspace.Path) string {
	if utf8.ValidString(string(path)) {
		return ""
	}
	return url.QueryEscape(string(path))
}

func listAudit(r *server.Request, in *struct {
	AuditParams
	PageParams
}) (listJSON[auditEntryJSON], error) {
	filter, err := in.Filter()
	if err != nil {
		return listJSON[auditEntryJSON]{}, err
	}
	page, err := r.Caller.Audit().List(r.Ctx(), filter, in.paging())
	return listOf(page, auditEntryJSONOf), err
}

func exportAudit(r *server.Request, in *struct {
	AuditParams
	Format string `query:"format" enum:"csv,jsonl" default:"jsonl"`
}) error {
	return ExportAudit(r, in.AuditParams, in.Format)
}

// ExportAudit streams all that matches. The export is itself audited.
func ExportAudit(r *server.Request, params AuditParams, format string) error {
	filter, err := params.Filter()
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(r.Response(), 32<<10)
	var (
		write     func(auth.Entry) error
		mediaType string
	)
	switch format {
	case "csv":
		write, mediaType = auditCSV(out), csvType+"; charset=utf-8"
	case "jsonl":
		lines := json.NewEncoder(out)
		write, mediaType = func(e auth.Entry) error { return lines.Encode(auditEntryJSONOf(e)) }, jsonLinesType
	default:
		return errs.Invalid("format must be csv or jsonl, not %.50q", format)
	}
	ctx, done := r.Transfer()
	defer done()
	entries, err := r.Caller.Audit().Export(ctx, filter, r.QueryString())
	if err != nil {
		return err
	}
	r.Deliver("audit-"+r.Caller.Now().UTC().Format("2006-01-02-150405")+"."+format, server.Delivery{ContentType: mediaType})
	for entry, err := range entries {
		if err == nil {
			err = write(entry)
		}
		if err != nil {
			return err
		}
	}
	if !r.Response().Committed {
		r.Response().WriteHeader(http.StatusOK)
	}
	return out.Flush()
}

// auditCSV starts with a byte order mark, without which Excel does not read UTF-8.
func auditCSV(out *bufio.Writer) func(auth.Entry) error {
	_, _ = io.WriteString(out, "\uFEFFtime,actor,action,tenant,session,path,reason,from,detail,provider,sandbox_id,seq\r\n") // Flush reports a failure.
	rows := csv.NewWriter(out)
	rows.UseCRLF = true
	return func(e auth.Entry) error {
		return rows.Write(each([]string{
			e.Time.UTC().Format(time.RFC3339Nano), e.Actor.Name, string(e.Type), string(e.Session.Tenant), string(e.Session.ID), string(e.Path),
			e.Reason, e.Actor.From, e.Detail, string(e.Sandbox.Provider), string(e.Sandbox.ID), strconv.FormatInt(e.Seq, 10),
		}, inertCell))
	}
}

// formulaStart finds where a spreadsheet could begin a formula: at the start of
// a cell, and after anything at which one set to another separator would split it.
var formulaStart = regexp.MustCompile(`(^|[;\t\r\n])([\s\p{Z}"]*[-=+@＝＋－＠])`)

// inertCell keeps text as text, with the apostrophe that spreadsheets know.
func inertCell(text string) string {
	return formulaStart.ReplaceAllString(strings.ToValidUTF8(text, "\uFFFD"), "$1'$2")
}

package server_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

const apiReport = apiChat + "/file?path=/workspace/report.txt"

func TestAPIOddNamesKeepTheirBytes(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.want(http.StatusCreated, "PUT "+apiChat, "")
	names := []string{"a#1.txt", "a%20b.txt", "a b.txt", "90%.txt", "a+b?.txt", "a;b&c=d,e", "-rf", "报告.txt", `"q".txt`, "new\nline", "x\xff.txt", "x\xfe.txt"}
	for _, name := range names {
		a.ok("PUT "+apiChat+"/file?path="+url.QueryEscape("/workspace/"+name), name)
	}
	var got []string
	for _, entry := range a.get(apiChat + "/files").list("items") {
		path := url.QueryEscape(entry.text("path"))
		if encoded, ok := entry.fields["encoded_path"].(string); ok {
			path = encoded
		}
		reply := a.call("GET "+apiChat+"/file?path="+path, "").Want(http.StatusOK)
		got = append(got, reply.Body)
		placement, params, err := mime.ParseMediaType(reply.Header.Get("Content-Disposition"))
		apiMust(t, err)
		saved := strings.ReplaceAll(strings.ToValidUTF8(reply.Body, "_"), "\n", "_")
		apiEqual(t, "the download", placement+" "+params["filename"], "attachment "+saved)
	}
	apiEqual(t, "contents, in the order of names", got, slices.Sorted(slices.Values(names)))
	apiEqual(t, "entries, a page each", len(a.all(apiChat+"/files?limit=1", "name")), len(names))
}

func TestAPIStoresAnyBodyAsItIs(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.want(http.StatusCreated, "PUT "+apiChat, "")
	noise := make([]byte, 5<<20) // Past the limit on JSON.
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for contentType, body := range map[string]string{
		"": "", "application/json": `{"broken`, "application/x-www-form-urlencoded": "a=%zz&b", "text/html": "<script>1</script>", "image/png": string(noise),
	} {
		a.with("Content-Type", contentType).ok("PUT "+apiReport, body)
		reply := a.call("GET "+apiReport, "").Want(http.StatusOK)
		if reply.Body != body {
			t.Errorf("%q: %d bytes came back for %d", contentType, len(reply.Body), len(body))
		}
		apiEqual(t, "the type served", reply.Header.Get("Content-Type")+" "+reply.Header.Get("X-Content-Type-Options"), "application/octet-stream nosniff")
	}
}

func TestAPIRanges(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.working(apiChat)
	a.ok("PUT "+apiReport, "0123456789")
	for asked, want := range map[string]string{
		"bytes=2-4":     "206 bytes 2-4/10 234",
		"bytes=0-0":     "206 bytes 0-0/10 0",
		"bytes=7-":      "206 bytes 7-9/10 789",
		"bytes=-2":      "206 bytes 8-9/10 89",
		"bytes=-99":     "206 bytes 0-9/10 0123456789",
		"bytes=8-99":    "206 bytes 8-9/10 89",
		"bytes=0-1,4-5": "200  0123456789",
		"bytes=5-2":     "200  0123456789",
		"lines=1-2":     "200  0123456789",
	} {
		reply := a.with("Range", asked).call("GET "+apiReport, "")
		apiEqual(t, asked, fmt.Sprintf("%d %s %s", reply.Status, reply.Header.Get("Content-Range"), reply.Body), want)
	}
	for _, asked := range []string{"bytes=10-", "bytes=-0"} {
		reply := a.with("Range", asked).refused(http.StatusRequestedRangeNotSatisfiable, "range_not_satisfiable", "GET "+apiReport, "", "10 bytes")
		apiEqual(t, asked, reply.Header.Get("Content-Range"), "bytes */10")
	}

	resuming := a.with("Range", "bytes=5-").with("If-Range", a.call("GET "+apiReport, "").Header.Get("Etag"))
	resuming.call("GET "+apiReport, "").Want(http.StatusPartialContent, "56789")
	a.ok("PUT "+apiReport, "a different file")
	resuming.call("GET "+apiReport, "").Want(http.StatusOK, "a different file")
}

func TestAPIListsALargeFolderInPages(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{Providers: []sandbox.NamedProvider{{Name: "memory", Provider: providertest.NewMemory()}}})
	ws := a.Provider.Workspace(sandbox.ID(a.working(apiChat)))
	var names []string
	for i := range 450 {
		names = append(names, fmt.Sprintf("%03d", i))
		_, err := ws.Write(t.Context(), workspace.Root.Child("many").Child(names[i]), strings.NewReader(""))
		apiMust(t, err)
	}
	apiEqual(t, "the first page", a.get(apiChat+"/files?path=/workspace/many/").each("items", "name"), names[:200])
	apiEqual(t, "all pages", a.all(apiChat+"/files?path=/workspace/many&limit=150", "name"), names)
}

func TestAPILinksAndPipesStayConfined(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	a := apiStart(t, servertest.Options{})
	a.working(apiChat)
	a.ok("POST "+apiChat+"/exec", `{"command": "mkdir dir && ln -s report.txt in && ln -s .. out && mkfifo pipe && touch -d @300000000000 dir"}`).has("exit_code=0")
	apiEqual(t, "types", a.all(apiChat+"/files", "type"), []string{"dir", "symlink", "symlink", "other", "file"})
	a.get(apiChat+"/stat?path=/workspace/in").has("type=symlink", "target=report.txt")
	a.call("GET "+apiChat+"/file?path=/workspace/in", "").Want(http.StatusOK, "the report")
	for _, route := range []string{
		"GET /file?path=/workspace/dir", "GET /file?path=/workspace/pipe", "GET /files?path=/workspace/out",
		"GET /files?path=/workspace/report.txt", "PUT /file?path=/workspace/out/a", "PUT /file?path=/workspace/dir",
	} {
		a.refused(http.StatusBadRequest, "invalid_request", strings.Replace(route, " ", " "+apiChat, 1), "", "/workspace/")
	}
}

// apiPipes is a provider whose files are streams in the test's hands.
type apiPipes struct {
	*providertest.Memory
	// received hears of each piece of an upload.
	received chan string
	// content is what any file reads as, whatever its size.
	content io.ReadCloser
}

type apiPipedWorkspace struct {
	sandbox.Workspace
	pipes *apiPipes
}

type apiPipedFile struct {
	workspace.File
	content io.ReadCloser
}

func (p *apiPipes) Workspace(id sandbox.ID) sandbox.Workspace {
	return apiPipedWorkspace{p.Memory.Workspace(id), p}
}

func (p *apiPipes) Write(piece []byte) (int, error) {
	if p.received != nil {
		p.received <- string(piece)
	}
	return len(piece), nil
}

func (w apiPipedWorkspace) Write(ctx context.Context, path workspace.Path, content io.Reader) (workspace.Entry, error) {
	return w.Workspace.Write(ctx, path, io.TeeReader(content, w.pipes))
}

func (w apiPipedWorkspace) Open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	file, err := w.Workspace.Open(ctx, path)
	return apiPipedFile{file, w.pipes.content}, err
}

func (f apiPipedFile) Read(context.Context, int64, int64) (io.ReadCloser, error) {
	return f.content, nil
}

func TestAPIUploadStreams(t *testing.T) {
	t.Parallel()
	pipes := &apiPipes{Memory: providertest.NewMemory(), received: make(chan string, 16)}
	a := apiStart(t, servertest.Options{Providers: []sandbox.NamedProvider{{Name: "pipes", Provider: pipes}}})
	a.want(http.StatusCreated, "PUT "+apiChat, "")
	body, sender := io.Pipe()
	go func() {
		// The second half is held back until the provider has the first.
		_, _ = io.WriteString(sender, "first")
		<-pipes.received
		_, _ = io.WriteString(sender, " and last")
		sender.Close()
	}()
	response, err := a.Admin.Stream(http.MethodPut, apiRoot+apiReport, body)
	apiMust(t, err)
	response.Body.Close()
	a.get(apiChat + "/stat?path=/workspace/report.txt").has("size=14")
}

func TestAPICutUploadLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.working(apiChat)
	a.faults.ResetCalls()
	body, sender := io.Pipe()
	go func() {
		_, _ = sender.Write(make([]byte, 1<<20))
		testenv.Eventually(t, time.Minute, "the write to begin", func() bool { return a.faults.Calls(providertest.OpWrite) == 1 })
		sender.CloseWithError(errors.New("the sender died"))
	}()
	if response, err := a.Admin.Stream(http.MethodPut, apiRoot+apiReport, body); err == nil {
		response.Body.Close()
		t.Fatalf("the upload was answered with %s", response.Status)
	}
	a.Restart() // It waits for the request.
	apiEqual(t, "the file", a.call("GET "+apiReport, "").Body, "the report")
	apiEqual(t, "the folder", a.all(apiChat+"/files", "name"), []string{"report.txt"})
	apiEqual(t, "writes in the history", len(a.all("/events?type=file.written", "seq")), 1)
}

func TestAPIDownloadStreamsAndNeverLooksWholeWhenCut(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]error{"the provider fails": errors.New("connection reset"), "the file shrinks": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			content, provider := io.Pipe()
			pipes := &apiPipes{Memory: providertest.NewMemory(), content: content}
			a := apiStart(t, servertest.Options{Providers: []sandbox.NamedProvider{{Name: "pipes", Provider: pipes}}})
			a.working(apiChat)
			half := bytes.Repeat([]byte("x"), 256<<10)
			a.ok("PUT "+apiReport, string(half)+string(half))
			go func() { _, _ = provider.Write(half) }()

			response, err := a.Admin.Stream(http.MethodGet, apiRoot+apiReport, nil)
			apiMust(t, err)
			defer response.Body.Close()
			_, err = io.ReadFull(response.Body, make([]byte, len(half)/2))
			apiMust(t, err)
			provider.CloseWithError(failure)
			if _, err := io.Copy(io.Discard, response.Body); err == nil {
				t.Error("half a file arrived as if it were whole")
			}
		})
	}
}

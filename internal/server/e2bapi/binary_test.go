package e2bapi_test

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// binaryClient is connect-go on its defaults. Its definitions are those inside the official npm client, not ours.
type binaryClient struct {
	t     *testing.T
	url   string
	box   box
	files *protoregistry.Files
}

func officialDefinitions(t *testing.T) *protoregistry.Files {
	source, err := os.ReadFile(filepath.Join(testenv.E2BClients(t), "node_modules/e2b-newest/dist/index.mjs"))
	must(t, err)
	files := &protoregistry.Files{}
	must(t, files.RegisterFile(timestamppb.File_google_protobuf_timestamp_proto))
	for _, found := range regexp.MustCompile(`fileDesc\("([^"=]+)`).FindAllStringSubmatch(string(source), -1) {
		packed, err := base64.RawStdEncoding.DecodeString(found[1])
		must(t, err)
		var description descriptorpb.FileDescriptorProto
		must(t, proto.Unmarshal(packed, &description))
		description.Dependency = []string{timestamppb.File_google_protobuf_timestamp_proto.Path()}
		file, err := protodesc.NewFile(&description, files)
		must(t, err)
		must(t, files.RegisterFile(file))
	}
	return files
}

func (c binaryClient) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set("E2b-Sandbox-Id", c.box.ID)
	r.Header.Set("X-Access-Token", c.box.Token)
	if !strings.HasSuffix(r.Header.Get("Content-Type"), "proto") {
		c.t.Errorf("the client sent %s", r.Header.Get("Content-Type"))
	}
	return http.DefaultTransport.RoundTrip(r)
}

type dynamicClient = connect.Client[dynamicpb.Message, dynamicpb.Message]

// procedure returns a client, and a way to make its requests from JSON.
func (c binaryClient) procedure(name string) (*dynamicClient, func(string) *dynamicpb.Message) {
	found, err := c.files.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(name, "/", ".")))
	must(c.t, err)
	method := found.(protoreflect.MethodDescriptor)
	client := connect.NewClient[dynamicpb.Message, dynamicpb.Message](&http.Client{Transport: c}, c.url+"/"+name,
		connect.WithResponseInitializer(func(_ connect.Spec, message any) error {
			*message.(*dynamicpb.Message) = *dynamicpb.NewMessage(method.Output())
			return nil
		}))
	return client, func(text string) *dynamicpb.Message {
		request := dynamicpb.NewMessage(method.Input())
		must(c.t, protojson.Unmarshal([]byte(text), request))
		return request
	}
}

// expect returns the message as JSON with no spaces, which protojson adds at random.
func (c binaryClient) expect(message *dynamicpb.Message, wants ...string) string {
	c.t.Helper()
	text, err := json.Marshal(json.RawMessage(protojson.Format(message)))
	must(c.t, err)
	for _, want := range wants {
		if !strings.Contains(string(text), want) {
			c.t.Errorf("%s lacks %s", text, want)
		}
	}
	return string(text)
}

func (c binaryClient) call(name, body string, wants ...string) string {
	c.t.Helper()
	client, request := c.procedure(name)
	answer, err := client.CallUnary(c.t.Context(), connect.NewRequest(request(body)))
	must(c.t, err)
	return c.expect(answer.Msg, wants...)
}

// stream returns a way to expect its next message.
func (c binaryClient) stream(name, body string) func(wants ...string) {
	client, request := c.procedure(name)
	stream, err := client.CallServerStream(c.t.Context(), connect.NewRequest(request(body)))
	must(c.t, err)
	c.t.Cleanup(func() { stream.Close() })
	return func(wants ...string) {
		c.t.Helper()
		if !stream.Receive() {
			c.t.Fatalf("%s ended: %v", name, stream.Err())
		}
		c.expect(stream.Msg(), wants...)
	}
}

func TestAConnectGoClientWorksInTheBinaryEncoding(t *testing.T) {
	t.Parallel()
	f := start(t, servertest.Options{})
	c := binaryClient{t: t, url: f.E2BURL, box: f.create("{}"), files: officialDefinitions(t)}

	const named = `"process": {"tag": "job"}`
	next := c.stream("process.Process/Start", `{"tag": "job", "stdin": true, "process": {
		"cmd": "/bin/sh", "args": ["-c", "printf $WORD; head -c 3 >&2; cat; exit 3"], "envs": {"WORD": "one"}, "cwd": "/tmp"}}`)
	next(`"pid":`)
	next(`"stdout":"b25l"`)
	c.call("process.Process/List", "{}", `"tag":"job"`, `"cwd":"/tmp"`, `"cmd":"/bin/sh"`)
	c.call("process.Process/SendInput", `{`+named+`, "input": {"stdin": "dHdv"}}`)
	next(`"stderr":"dHdv"`)
	inputs, input := c.procedure("process.Process/StreamInput")
	typing := inputs.CallClientStream(t.Context())
	must(t, typing.Send(input(`{"start": {`+named+`}}`)))
	must(t, typing.Send(input(`{"data": {"input": {"stdin": "c2l4"}}}`)))
	_, err := typing.CloseAndReceive()
	must(t, err)
	next(`"stdout":"c2l4"`)
	c.call("process.Process/CloseStdin", `{`+named+`}`)
	next(`"exitCode":3`, `"exited":true`, `"status":"exit status 3"`)

	next = c.stream("process.Process/Start", `{"tag": "job", "pty": {"size": {"cols": 80, "rows": 24}},
		"process": {"cmd": "/bin/sh", "args": ["-c", "stty -echo; printf up; read -r _; printf %s \"$(stty size)\"; sleep 60"]}}`)
	next(`"pid":`)
	next(`"pty":"dXA="`)
	again := c.stream("process.Process/Connect", `{`+named+`}`)
	again(`"pid":`)
	c.call("process.Process/Update", `{`+named+`, "pty": {"size": {"cols": 100, "rows": 40}}}`)
	c.call("process.Process/SendInput", `{`+named+`, "input": {"pty": "Cg=="}}`)
	again(base64.StdEncoding.EncodeToString([]byte("40 100")))
	c.call("process.Process/SendSignal", `{`+named+`, "signal": "SIGNAL_SIGKILL"}`)
	again(`"exitCode":-1`, `"error":"signal: killed`)

	c.call("filesystem.Filesystem/MakeDir", `{"path": "out/deep"}`, `"type":"FILE_TYPE_DIRECTORY"`)
	c.box.envd.With("X-Metadata-Kind", "report").Do(http.MethodPost, files("out/deep/a"), "123").Want(http.StatusOK)
	c.call("filesystem.Filesystem/ListDir", `{"path": "out", "depth": 2}`, `"path":"/home/user/out/deep/a"`, `"size":"3"`,
		`"mode":420`, `"permissions":"-rw-r--r--"`, `"owner":"user"`, `"group":"user"`, `"modifiedTime":"2`, `"metadata":{"kind":"report"}`)
	next = c.stream("filesystem.Filesystem/WatchDir", `{"path": "out", "recursive": true, "includeEntry": true}`)
	next(`"start"`)
	watcher := c.call("filesystem.Filesystem/CreateWatcher", `{"path": "out/deep"}`, "watcherId")
	c.call("filesystem.Filesystem/Move", `{"source": "out/deep/a", "destination": "out/deep/b"}`, `"name":"b"`)
	next(`"name":"deep/a"`, "EVENT_TYPE_RENAME")
	next("EVENT_TYPE_CREATE", `"entry":{"name":"b"`)
	c.call("filesystem.Filesystem/GetWatcherEvents", watcher)
	c.call("filesystem.Filesystem/RemoveWatcher", watcher)
	c.call("filesystem.Filesystem/Remove", `{"path": "out"}`)

	stat, path := c.procedure("filesystem.Filesystem/Stat")
	if _, err := stat.CallUnary(t.Context(), connect.NewRequest(path(`{"path": "out"}`))); connect.CodeOf(err) != connect.CodeNotFound {
		t.Errorf("a missing file gave %v", err)
	}
}

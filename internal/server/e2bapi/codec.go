package e2bapi

import (
	"context"
	"embed"
	"encoding/json"
	"io"
	"math"
	"strings"
	"sync"

	"connectrpc.com/connect"
	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// maxMessage bounds one message of a client, such as some input for a process.
const maxMessage = 16 << 20

func rpcOptions(procedure string) []connect.HandlerOption {
	return []connect.HandlerOption{
		connect.WithCodec(jsonCodec{"json"}),
		connect.WithCodec(jsonCodec{"json; charset=utf-8"}),
		connect.WithCodec(binaryCodec{procedure}),
		connect.WithReadMaxBytes(maxMessage),
		connect.WithCompressMinBytes(math.MaxInt),
	}
}

// jsonCodec lets plain structs stand for the protocol's messages.
type jsonCodec struct{ name string }

func (c jsonCodec) Name() string                        { return c.name }
func (jsonCodec) Marshal(message any) ([]byte, error)   { return json.Marshal(message) }
func (jsonCodec) Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into) }

//go:embed proto/*.proto
var protoFiles embed.FS

// definitions are compiled on first use, so that nothing has to be generated from them.
var definitions = sync.OnceValues(func() (linker.Files, error) {
	open := func(name string) (io.ReadCloser, error) { return protoFiles.Open(name) }
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: open})}
	return compiler.Compile(context.Background(), "proto/process.proto", "proto/filesystem.proto")
})

// binaryCodec goes by way of JSON, so that each procedure is written once.
type binaryCodec struct{ procedure string }

func (binaryCodec) Name() string { return "proto" }

func (c binaryCodec) method() (protoreflect.MethodDescriptor, error) {
	files, err := definitions()
	if err != nil {
		return nil, err
	}
	name := protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(c.procedure, "/"), "/", "."))
	found, err := files.AsResolver().FindDescriptorByName(name)
	if err != nil {
		return nil, err
	}
	return found.(protoreflect.MethodDescriptor), nil
}

func (c binaryCodec) Marshal(answer any) ([]byte, error) {
	method, err := c.method()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(answer)
	if err != nil {
		return nil, err
	}
	message := dynamicpb.NewMessage(method.Output())
	if err := protojson.Unmarshal(text, message); err != nil {
		return nil, err
	}
	return proto.Marshal(message)
}

func (c binaryCodec) Unmarshal(data []byte, request any) error {
	method, err := c.method()
	if err != nil {
		return err
	}
	message := dynamicpb.NewMessage(method.Input())
	if err := proto.Unmarshal(data, message); err != nil {
		return err
	}
	text, err := protojson.Marshal(message)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, request)
}

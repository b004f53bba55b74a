package registry_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/catalog/registry"
	"operon.dev/operon/internal/catalog/registry/api"
	"operon.dev/operon/internal/testenv"
)

func serve(t *testing.T, c *catalog.Catalog) *grpc.ClientConn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	stopped := make(chan error)
	go func() { stopped <- registry.Serve(t.Context(), listener, c) }()
	conn, err := registry.Dial(listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(conn.Close(), <-stopped)) })
	return conn
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// call returns a method's answers as sorted JSON texts, or its error.
func call(ctx context.Context, t *testing.T, conn *grpc.ClientConn, name, request string) (answers []string, _ error) {
	method := methodNamed(name)
	in := dynamicpb.NewMessage(method.Input())
	must(t, protojson.Unmarshal([]byte(request), in))
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/"+string(method.Parent().FullName())+"/"+name, grpc.MaxCallRecvMsgSize(64<<20))
	must(t, err)
	must(t, errors.Join(stream.SendMsg(in), stream.CloseSend()))
	for {
		out := dynamicpb.NewMessage(method.Output())
		if err := stream.RecvMsg(out); errors.Is(err, io.EOF) {
			slices.Sort(answers)
			return answers, nil
		} else if err != nil {
			return nil, err
		}
		answers = append(answers, text(t, out))
	}
}

func methodNamed(name string) protoreflect.MethodDescriptor {
	services := api.File_registry_proto.Services()
	if method := services.Get(0).Methods().ByName(protoreflect.Name(name)); method != nil {
		return method
	}
	return services.Get(1).Methods().ByName(protoreflect.Name(name))
}

func text(t *testing.T, m proto.Message) string {
	data, err := protojson.Marshal(m)
	must(t, err)
	return canonical(t, data)
}

func canonical(t *testing.T, data []byte) string {
	var value any
	must(t, json.Unmarshal(data, &value))
	data, err := json.Marshal(value)
	must(t, err)
	return string(data)
}

func TestCorpusAnswersAreOpms(t *testing.T) {
	conn := serve(t, catalogtest.Read(t, testenv.Corpus(t, "reference", "catalog")))
	data, err := os.ReadFile(testenv.Corpus(t, "reference", "grpc-answers.jsonl"))
	must(t, err)
	matched := 0
	for line := range strings.Lines(string(data)) {
		var reference struct {
			Method, Error string
			Request       json.RawMessage
			Responses     []json.RawMessage
		}
		must(t, json.Unmarshal([]byte(line), &reference))
		var want []string
		for _, response := range reference.Responses {
			want = append(want, canonical(t, response))
		}
		slices.Sort(want)
		got, err := call(t.Context(), t, conn, reference.Method, string(reference.Request))
		switch s := status.Convert(err); {
		case (err != nil) != (reference.Error != ""),
			err != nil && (!strings.Contains(reference.Error, s.Message()) || !strings.Contains(reference.Error, s.Code().String())):
			t.Errorf("%s %s: error %v, want %q", reference.Method, reference.Request, err, reference.Error)
		case !slices.Equal(got, want):
			t.Errorf("%s %s: %.1000s", reference.Method, reference.Request, cmp.Diff(want, got))
		default:
			matched++
		}
	}
	if matched != 367 {
		t.Errorf("%d answers match, want 367", matched)
	}
}

func sample(t *testing.T) *catalog.Catalog {
	c := catalogtest.Package("red", "stable: 1.0.0; 1.1.0 replaces=1.0.0; 1.2.0 replaces=1.1.0 skips=1.0.0 range=<1.2.0")
	inline, err := catalog.Describe(bundletest.New(t, "blue", "1.0.0", bundletest.CRD("example.com", "Blue", "v1"),
		bundletest.RequiresPackage("red", ">=1.0.0"), bundletest.RequiresCRD("example.com", "Red", "v1")), "")
	must(t, err)
	_, err = c.Add(inline)
	must(t, err)
	c.Put(&catalog.Deprecations{Package: "red", Entries: []catalog.Deprecation{
		{Reference: catalog.Reference{Schema: catalog.SchemaBundle, Name: "red.v1.0.0"}, Message: "old"},
		{Reference: catalog.Reference{Schema: catalog.SchemaPackage}, Message: "use blue"},
		{Reference: catalog.Reference{Schema: catalog.SchemaChannel, Name: "stable"}, Message: "ended"},
	}}, &catalog.Blob{Schema: "mine", Package: "red", Value: catalog.ValueOf(map[string]string{"schema": "mine", "note": "hello"})})
	return c
}

func TestAnswers(t *testing.T) {
	conn := serve(t, sample(t))
	must(t, registry.Probe(t.Context(), conn, "any"))
	ctx := metadata.AppendToOutgoingContext(t.Context(), "x-acknowledge-experimental", "true")
	for _, test := range [][3]string{
		{"GetPackage", `{"name": "green"}`, `code = Unknown desc = package "green" not found`},
		{"GetBundle", `{"pkgName": "red", "channelName": "fast"}`, `package "red", channel "fast" not found`},
		{"GetBundle", `{"pkgName": "red", "channelName": "stable", "csvName": "x"}`, `bundle "x" not found`},
		{"GetBundleForChannel", `{"pkgName": "red", "channelName": "stable"}`, `\"displayName\":\"RED\"`},
		{"GetBundleThatReplaces", `{"pkgName": "red", "channelName": "stable", "csvName": "red.v1.0.0"}`, `"csvName":"red.v1.2.0"`},
		{"GetChannelEntriesThatReplace", `{"csvName": "red.v1.2.0"}`, "no channel entries found that replace red.v1.2.0"},
		{"GetDefaultBundleThatProvides", `{"group": "example.com", "version": "v1", "kind": "Blue"}`, `"csvName":"blue.v1.0.0"`},
		{"GetChannelEntriesThatProvide", `{"kind": "X"}`, `no channel entries found that provide group:"" version:"" kind:"X"`},
		{"ListBundles", `{}`, `{"type":"olm.package","value":"{\"packageName\":\"red\",\"version\":\"\u003e=1.0.0\"}"}`},
		{"ExperimentalListPackageCustomSchemas", `{"schema": "mine", "packageName": "red"}`, `{"note":"hello","schema":"mine"}`},
		{"ExperimentalListPackageCustomSchemas", `{}`, "InvalidArgument"},
	} {
		answers, err := call(ctx, t, conn, test[0], test[1])
		if err != nil {
			answers = []string{err.Error()}
		}
		if got := strings.Join(answers, "\n"); !strings.Contains(got, test[2]) {
			t.Errorf("%s %s: no %s in %.500s", test[0], test[1], test[2], got)
		}
	}
}

func TestReadGivesBackWhatIsServed(t *testing.T) {
	want := sample(t)
	got, err := registry.Read(t.Context(), serve(t, want))
	must(t, err)
	// The protocol carries neither custom blobs nor a package's description, and only heads are asked for theirs.
	want.Others, want.Package("blue").Description = nil, ""
	for _, b := range want.Package("red").Bundles[:2] {
		b.Properties = slices.DeleteFunc(b.Properties, catalog.Property.IsContent)
	}
	for _, c := range []*catalog.Catalog{want, got} {
		for b := range c.Bundles() {
			b.RelatedImages = nil
		}
	}
	if diff := cmp.Diff(catalogtest.Text(t, want, catalog.YAML), catalogtest.Text(t, got, catalog.YAML)); diff != "" {
		t.Error(diff)
	}
}

package protoformat_test

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/format/protoformat"
)

func TestMain(m *testing.M) { harness.Main(m) }

const orderProto = `syntax = "proto3"; package shop;
import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto"; import "google/protobuf/wrappers.proto";
message Order {
  enum State { NEW = 0; PAID = 1; }
  int32 id = 1; State state = 2; optional string coupon = 3; repeated sint32 steps = 4; map<int32, string> notes = 5;
  oneof paid_by { string card = 6; bool cash = 7; }
  Order parent = 8; bytes raw = 9; uint64 large = 10; float share = 11;
  google.protobuf.Timestamp at = 12; google.protobuf.Duration took = 13; google.protobuf.Int32Value rank = 14;
}`

const full = `id: -1 state: PAID coupon: "" steps: [-1, 2] notes {key: 1 value: "a"} cash: false raw: "\x00" large: 18446744073709551615
	share: 0.1 at {seconds: 1 nanos: 5000} took {seconds: 2} rank {}`

var narrowKeys = []string{"id", "notes", "cash"}

func orders(t testing.TB) (protoreflect.MessageDescriptor, decode.Decoder) {
	t.Helper()
	c := &contract.Contract{Protos: []contract.ProtoFile{{Name: "order.proto", Content: []byte(orderProto)}}, MaxRecordBytes: 1 << 20}
	message, _, err := protoformat.MessageOf(c)
	if err != nil {
		t.Fatal(err)
	}
	d, err := protoformat.New(c, decode.Options{})
	if err != nil {
		t.Fatal(err)
	}
	d.(decode.Narrower).Narrow(narrowKeys)
	return message, d
}

func encode(t testing.TB, text string) []byte {
	t.Helper()
	descriptor, _ := orders(t)
	m := dynamicpb.NewMessage(descriptor)
	if err := prototext.Unmarshal([]byte(text), m); err != nil {
		t.Fatal(err)
	}
	data, err := proto.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAMessageIsItsFields(t *testing.T) {
	const zeros = `"state":"NEW","steps":[],"notes":{},"raw":"","large":0,"share":0`
	_, d := orders(t)
	var deep []byte
	for range 101 {
		deep = protowire.AppendBytes([]byte{8<<3 | 2}, deep)
	}
	for data, want := range map[string]string{
		"": `{"id":0,` + zeros + "}",
		string(encode(t, full)): `{"id":-1,"state":"PAID","coupon":"","steps":[-1,2],"notes":{"1":"a"},"cash":false,"raw":"AA==",` +
			`"large":18446744073709551615,"share":0.1,"at":"1970-01-01T00:00:01.000005Z","took":"2s","rank":0}`,
		"\x08\x01\x08\x02\xa0\x06\x07": `{"id":2,` + zeros + `,"#100":["7"]}`,
		"\x0a\x00":                     "another wire type",
		"\x1a\xff\xff\xff\xff\x0f":     "end within a field",
		"\x62\x02\x10\x80":             "end within a field",
		string(deep):                   "more than 100 deep",
	} {
		text, problem, _ := d.AppendJSON(t.Context(), nil, []byte(data), "", &failure.Meta{})
		if problem == nil && string(text) != want || problem != nil && !strings.Contains(problem.Problems[0].Message, want) {
			t.Errorf("%q gives %s %v, and not %s", data, text, problem, want)
		}
	}
}

// Protobuf's own library merges what is repeated or out of order. The JSON of its result must be that of the bytes as they were.
func FuzzSpell(f *testing.F) {
	f.Add(append(encode(f, full), encode(f, `card: "c" notes {key: 1} steps: 3 parent {id: 1} at {seconds: 2}`)...))
	descriptor, d := orders(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		checkNarrowed(t, d, data)
		text, problem, _ := d.AppendJSON(t.Context(), nil, data, "", &failure.Meta{})
		m := dynamicpb.NewMessage(descriptor)
		if problem == nil && !json.Valid(text) {
			t.Fatalf("%q gives %s", data, text)
		} else if problem != nil || proto.Unmarshal(data, m) != nil {
			return
		}
		tidy, _ := proto.Marshal(m)
		again, problem, _ := d.AppendJSON(t.Context(), nil, tidy, "", &failure.Meta{})
		var a, b any
		if problem != nil || json.Unmarshal(text, &a) != nil || json.Unmarshal(again, &b) != nil || !reflect.DeepEqual(a, b) {
			t.Fatalf("%q gives %s, and by way of the library %s %v", data, text, again, problem)
		}
	})
}

// checkNarrowed reports whether a message passes narrowed. It must then pass whole, with the same values.
func checkNarrowed(t *testing.T, d decode.Decoder, data []byte) bool {
	t.Helper()
	narrowed, ok, _ := d.(decode.Narrower).AppendNarrowed(t.Context(), nil, data, "", &failure.Meta{})
	if !ok || !jsonscan.Valid(narrowed) {
		return false
	}
	whole, problem, _ := d.AppendJSON(t.Context(), nil, data, "", &failure.Meta{})
	var some, all map[string]json.RawMessage
	if problem != nil || !jsonscan.Valid(whole) || json.Unmarshal(narrowed, &some) != nil || json.Unmarshal(whole, &all) != nil {
		t.Fatalf("%q passes as %s, but whole gives %s %v", data, narrowed, whole, problem)
	}
	maps.DeleteFunc(all, func(key string, _ json.RawMessage) bool { return key[0] != '#' && !slices.Contains(narrowKeys, key) })
	if !reflect.DeepEqual(some, all) {
		t.Fatalf("%q gives %s, but whole %s", data, narrowed, whole)
	}
	return true
}

func TestANarrowedMessageAgreesWithTheWhole(t *testing.T) {
	_, d := orders(t)
	valid := encode(t, full+` parent {coupon: "é" steps: [1, 300] took {seconds: 1 nanos: 2} parent {card: "c"}}`)
	random, passed := rand.New(rand.NewPCG(1, 1)), 0
	for range 20_000 {
		data := slices.Clone(valid)
		data[random.IntN(len(data))] = byte(random.Uint32())
		if checkNarrowed(t, d, data) {
			passed++
		}
	}
	if !checkNarrowed(t, d, valid) || passed < 2000 || passed > 18_000 {
		t.Errorf("%d damaged messages pass", passed)
	}
	tooLarge := append(protowire.AppendBytes([]byte{3<<3 | 2}, make([]byte, 1<<20)), encode(t, "parent {}")...)
	if checkNarrowed(t, d, tooLarge) {
		t.Error("a message passes that is too large as JSON")
	}
}

func TestAGroupThatIsSentAsBytesDoesNotPassNarrowed(t *testing.T) {
	const text = `syntax = "proto2"; message M { optional int32 id = 1; repeated group G = 2 { optional int32 x = 1; } }`
	c := &contract.Contract{Protos: []contract.ProtoFile{{Name: "m.proto", Content: []byte(text)}}, MaxRecordBytes: 1 << 20}
	d, err := protoformat.New(c, decode.Options{})
	if err != nil {
		t.Fatal(err)
	}
	d.(decode.Narrower).Narrow(narrowKeys)
	if !checkNarrowed(t, d, []byte("\x13\x08\x01\x14")) || checkNarrowed(t, d, []byte("\x12\x02\x08\x01")) {
		t.Error("only the group should pass")
	}
}

func BenchmarkSpell(b *testing.B) {
	descriptor, d := orders(b)
	data := encode(b, `id: 7 state: PAID coupon: "spring" steps: [1, 2] at {seconds: 1714557600}`)
	b.Run("sluice", func(b *testing.B) {
		var out []byte
		for b.Loop() {
			out, _, _ = d.AppendJSON(b.Context(), out[:0], data, "", &failure.Meta{})
		}
	})
	b.Run("protojson", func(b *testing.B) {
		for b.Loop() {
			m := dynamicpb.NewMessage(descriptor)
			_ = proto.Unmarshal(data, m)
			_, _ = protojson.Marshal(m)
		}
	})
}

func delimited(messages ...[]byte) (file string) {
	for _, m := range messages {
		file += string(protowire.AppendBytes(nil, m))
	}
	return file
}

func TestAFileThatIsCutAtAFieldLandsNoWrongValue(t *testing.T) {
	s := harness.NewFixture(t)
	s.Init(s.Write("order.proto", orderProto))
	file := delimited(encode(t, full), nil, []byte("\x08\x02\x10\x01"))
	s.Ingest(2, 1, s.Write("in", file[:len(file)-2]))
	s.Replay(0, 1, "--all")
	s.Ingest(1, 0, s.Write("in", file))
	s.Has("facts", "state", "NEW", "PAID", "PAID")
	s.Has("facts", "large", "0", "0", "18446744073709551615")
	s.Balances(s.Path("in"))
}

func TestSchemasComeFromImportsAndDescriptorSets(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("protos/shop/order.proto", orderProto)
	s.Write("protos/shop/v1/event.proto",
		`syntax = "proto3"; import "shop/order.proto"; message Event { shop.Order order = 8; } message B {}`)
	const head = "format: protobuf\nunknown: add\nfields: {id: {type: int, from: [order.id, parent.id]}}\n"
	s.Contract(head + "schema: protos/shop/v1/event.proto")
	s.Fails(2, "say which message an event is: B, Event", "ingest", s.Write("in", delimited(encode(t, "parent {id: 5}"))))
	s.Contract(head + "schema: protos/shop/v1/event.proto\nmessage: Event")
	s.Ingest(1, 0, s.Path("in"))

	descriptor, _ := orders(t)
	set, err := proto.Marshal(&descriptorpb.FileDescriptorSet{
		File: []*descriptorpb.FileDescriptorProto{protodesc.ToFileDescriptorProto(descriptor.ParentFile())},
	})
	s.Must(err)
	s.Contract(head + "message: shop.Order\nschema: " + s.Write("set.binpb", string(set)))
	s.Ingest(1, 0, s.Write("in2", delimited(encode(t, "parent {id: 6}"))))
	s.Has("facts", "id", "5", "6")
}

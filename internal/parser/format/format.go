// Package format knows all formats of records. A format says how a file is cut into records, and what JSON a record stands for.
package format

import (
	"slices"

	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/format/avroformat"
	"github.com/sluice/sluice/internal/parser/format/cloudeventsformat"
	"github.com/sluice/sluice/internal/parser/format/csvformat"
	"github.com/sluice/sluice/internal/parser/format/jsonformat"
	"github.com/sluice/sluice/internal/parser/format/protoformat"
	"github.com/sluice/sluice/internal/parser/format/snowplowformat"
	"github.com/sluice/sluice/internal/parser/format/textformat"
	"github.com/sluice/sluice/internal/source/framing"
)

type format struct {
	name contract.Format
	// framing returns the framing of the format's files, given the user's --framing.
	framing    func(chosen framing.Framing) (framing.Framing, error)
	newDecoder func(*contract.Contract, decode.Options) (decode.Decoder, error)
}

// formats has each value of the contract's key `format`. A new one needs only its line here.
var formats = []format{
	{"json", jsonformat.Framing, jsonformat.New},
	{"avro", avroformat.Framing, avroformat.New},
	{"protobuf", protoformat.Framing, protoformat.New},
	{"csv", csvformat.Framing, csvformat.New},
	{"text", textformat.Framing, textformat.New},
	{"cloudevents", jsonformat.Framing, cloudeventsformat.New},
	{"snowplow", jsonformat.Framing, snowplowformat.New},
}

// Names lists the formats.
func Names() (names []string) {
	for _, f := range formats {
		names = append(names, string(f.name))
	}
	return names
}

func of(c *contract.Contract) (format, error) {
	i := slices.IndexFunc(formats, func(f format) bool { return f.name == c.Format })
	if i < 0 {
		return format{}, c.Errorf(c.FormatLine, "format cannot be %q; %s", c.Format, hint.For(string(c.Format), Names()))
	}
	return formats[i], nil
}

// Framing returns the framing of a contract's files, or refuses the user's choice.
func Framing(c *contract.Contract, chosen framing.Framing) (framing.Framing, error) {
	f, err := of(c)
	if err != nil {
		return chosen, err
	}
	return f.framing(chosen)
}

// NewDecoder returns the decoder of a contract's records. A mistake in the contract is a *contract.Error.
func NewDecoder(c *contract.Contract, options decode.Options) (decode.Decoder, error) {
	f, err := of(c)
	if err != nil {
		return nil, err
	}
	return f.newDecoder(c, options)
}

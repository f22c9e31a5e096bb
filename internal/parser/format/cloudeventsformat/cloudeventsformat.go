// Package cloudeventsformat is the format `cloudevents`. An event is the structured form, also if a topic has it in binary mode.
package cloudeventsformat

import (
	"context"
	"strings"

	"github.com/sluice/sluice/internal/base/cloudevent"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
)

// New returns a decoder.
func New(*contract.Contract, decode.Options) (decode.Decoder, error) { return decoder{}, nil }

type decoder struct{}

func (decoder) NeedsDecoding([]byte) bool { return true }
func (decoder) IsEncoded([]byte) bool     { return true }

const attributePrefix = "ce_"

// IsWhole implements decode.Valueless.
func (decoder) IsWhole(meta *failure.Meta) bool {
	attributes, _ := attributesOf(meta)
	return attributes != nil
}

func attributesOf(meta *failure.Meta) (attributes map[string]string, contentType string) {
	for _, h := range meta.Headers {
		key := strings.ToLower(h.Key)
		if name, isAttribute := strings.CutPrefix(key, attributePrefix); isAttribute && !h.IsNull {
			if attributes == nil {
				attributes = map[string]string{}
			}
			attributes[name] = string(h.Value)
		} else if key == "content-type" {
			contentType = string(h.Value)
		}
	}
	return attributes, contentType
}

func (decoder) AppendJSON(_ context.Context, out, record []byte, _ string, meta *failure.Meta) ([]byte, *failure.Diagnosis, error) {
	if attributes, contentType := attributesOf(meta); attributes != nil && !cloudevent.IsStructured(contentType) {
		return cloudevent.AppendStructured(out, attributes, contentType, record), nil, nil
	}
	if object, isObject := jsonscan.ObjectOf(record); isObject && jsonscan.Member(record, object, "specversion").Kind != jsonscan.String {
		return out, decode.DiagnoseCause("specversion",
			"expected a CloudEvent, but neither headers nor body have a specversion"), nil
	}
	return append(out, record...), nil, nil
}

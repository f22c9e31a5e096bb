package parser

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/value"
)

var (
	metaNotText = &value.Mismatch{Code: failure.CodeEncoding, Message: "not UTF-8; a binary field would take it"}
	metaNotJSON = &value.Mismatch{Code: failure.CodeFormat, Message: "expected JSON text"}
)

// convertMeta converts a record's key, time, topic or header. A binary field takes its
// bytes, any other scalar reads them as a string, and the rest read them as JSON.
func (p *Parser) convertMeta(f *field, out *column.Vector) {
	if f.inWrapper != nil {
		p.convertWrapperKey(f, out)
		return
	}
	raw, lack := p.metaBytes(f.Meta)
	var mismatch *value.Mismatch
	switch {
	case lack != nil:
		p.convertLack(f, out, "meta."+f.Meta, lack)
	case f.Type == contract.Binary:
		out.AppendBytes(raw)
	case !utf8.Valid(raw):
		mismatch = metaNotText
	case f.scalar != nil:
		mismatch = f.scalar(out, jsonscan.String, raw)
	case !jsonscan.Valid(raw):
		mismatch = metaNotJSON
	default:
		if v := jsonscan.ValueAt(raw, 0); v.Kind == jsonscan.Null {
			p.convertLack(f, out, "meta."+f.Meta, null)
		} else {
			p.convertValue(f, raw, v, out, "meta."+f.Meta)
		}
	}
	if mismatch != nil {
		p.problems.add("meta."+f.Meta, mismatch)
	}
}

func (p *Parser) convertWrapperKey(f *field, out *column.Vector) {
	switch data, v, lack := p.wrapper.valueAt(f.inWrapper); {
	case lack != nil:
		p.convertLack(f, out, "meta."+f.Meta, lack)
	default:
		p.convertValue(f, data, v, out, "meta."+f.Meta)
	}
}

// metaText returns what a record tells beside its event, as the value of a route.
func (p *Parser) metaText(f *field) (text []byte, lack *value.Mismatch) {
	if f.inWrapper == nil {
		return p.metaBytes(f.Meta)
	}
	switch data, v, lack := p.wrapper.valueAt(f.inWrapper); {
	case lack != nil || v.Kind >= jsonscan.Array:
		return nil, missing
	case v.Kind == jsonscan.String:
		text, _ = v.Text(data, &p.scratch)
		return text, nil
	default:
		return v.In(data), nil
	}
}

func (p *Parser) metaBytes(name string) (raw []byte, lack *value.Mismatch) {
	switch {
	case name == contract.MetaTombstone:
		return strconv.AppendBool(p.scratch[:0], p.event.isTombstone), nil
	case name == contract.SourceKeyColumn:
		p.scratch = append(p.scratch[:0], p.in.Origins[p.record.Origin].Key...)
		return p.scratch, nil
	case p.mirror != nil && name[0] == '_':
		return p.changeMeta(name)
	}
	meta := &p.detail.Meta
	if name == "key" && meta.HasKey {
		return meta.Key, nil
	}
	if name == "source_time" && !meta.SourceTime.IsZero() {
		p.scratch = meta.SourceTime.UTC().AppendFormat(p.scratch[:0], time.RFC3339Nano)
		return p.scratch, nil
	}
	if name == "topic" {
		if topic, isTopic := contract.TopicOf(p.source()); isTopic {
			p.scratch = append(p.scratch[:0], topic...)
			return p.scratch, nil
		}
	}
	if name, ok := strings.CutPrefix(name, "headers."); ok {
		// The last header of a name counts, as it does for Kafka's own clients.
		for _, h := range slices.Backward(meta.Headers) {
			if strings.EqualFold(h.Key, name) && h.IsNull {
				return nil, null
			} else if strings.EqualFold(h.Key, name) {
				return h.Value, nil
			}
		}
	}
	return nil, missing
}

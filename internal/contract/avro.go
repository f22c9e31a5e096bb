package contract

// AvroOptions says how datums become JSON, beyond what their writer's schema says.
type AvroOptions struct {
	// ReaderSchema, if set, is what each writer's schema is resolved against.
	ReaderSchema *Attachment `json:",omitempty"`
	// TagsUnions keeps the branch of a union whose branches JSON cannot tell apart.
	TagsUnions bool `json:",omitempty"`
	// Prefix is empty unless the contract names one.
	Prefix Prefix `json:",omitempty"`
}

// Prefix names a schema registry, for the bytes that its serializers put before a record.
type Prefix string

// The prefixes.
const (
	Confluent Prefix = "confluent"
	Apicurio  Prefix = "apicurio"
	Glue      Prefix = "glue"
)

func (l *loader) avroOption(e entry) {
	options := &l.contract.AvroOptions
	switch e.key {
	case "reader_schema":
		if files := l.attachments(e); len(files) == 1 {
			options.ReaderSchema = &files[0]
		} else {
			l.failf(e.line, "reader_schema is one file; list those whose names it uses under `schema`")
		}
	case "unions":
		options.TagsUnions = l.choice(e, "plain", "tagged") == "tagged"
	case "prefix":
		options.Prefix = Prefix(l.choice(e, string(Confluent), string(Apicurio), string(Glue)))
	}
}

// CanReadPrefix reports whether the contract has a schema for the datums after a prefix. Glue's registry is never asked.
func (c *Contract) CanReadPrefix(prefix Prefix) bool {
	return len(c.Schemas) > 0 || c.Registry != "" && prefix != Glue
}

package contract

// key is a key that a mapping of the contract may have. The loader refuses all others, and EditorSchema describes these.
type key struct {
	name string
	// value is what it takes: a kind of EditorSchema's, a section's name, or words with bars.
	// Before that, [] allows a list of such values too, and {} makes it a mapping of names to them.
	value   string
	meaning string
}

// sections has the keys of each kind of mapping.
var sections = map[string][]key{
	"contract": {
		{"name", "text", "The stream. Its progress is kept in the table <name>_ledger."},
		{"tables", "tables", "Where facts and dead letters go."},
		{"source", "[]text", "What to read when the command names no source."},
		{"format", "format", "How records are encoded; by default json."},
		{"fields", "{}field", "The columns, in order."},
		{"partition", "[]text", "A column; years, months, days or hours(column); bucket(n, column); truncate(n, column)."},
		{"rules", "{}text", "CEL expressions over the columns, true for a good event."},
		{"skip", "{}text", "CEL expressions over the raw event. A match is counted and not stored."},
		{"repairs", "{}text", "jq expressions, tried in order on an event that fails."},
		{"entity", "entity", "Keeps a replay from putting an old state after a newer one."},
		{"dedupe", "dedupe", "Skips an event if a fact has its key and a time that near."},
		{"enrich", "{}lookup", "Lookups that add columns before the rules run."},
		{"json_schema", "json_schema", "A JSON Schema that each event must satisfy."},
		{"unknown", "ignore|reject|keep|add", "What becomes of keys that no field reads; by default ignore."},
		{"max_columns", "count", "The leaves of a table up to which `unknown: add` adds; by default 500."},
		{"route", "route", "Gives each type of event a table of its own."},
		{"current", "current", "Keeps a table with the latest row of each key."},
		{"debezium", "debezium", "Mirrors the tables of a database from Debezium's changes."},
		{"envelope", "envelope", "Says where each record wraps its events."},
		{"lineage", "flag", "Adds each fact's id, source, offset and time of ingest."},
		{"max_record_bytes", "size", "A larger record is a SIZE_VIOLATION; by default 16MiB."},
		{"registry", "text", "The URL of a Confluent-compatible schema registry."},
		{"schema", "[]text", "Files of Avro schemas; or .proto files, or a descriptor set."},
		{"message", "text", "The Protobuf message that an event is."},
		{"csv", "csv", "What a CSV file cannot tell by itself."},
		{"pattern", "text", "A regular expression whose named groups are the keys of a line of text."},
		{"reader_schema", "text", "The Avro schema whose aliases and defaults apply to every datum."},
		{"unions", "plain|tagged", "Whether a union of Avro whose branches look alike keeps the branch; by default plain."},
		{"prefix", "confluent|apicurio|glue", "The schema registry whose prefix stands before each Avro datum."},
		{"dead_letter_topic", "text", "A kafka:// URL that also gets each dead letter."},
		{"archive", "flag", "Keeps a copy of what is read from Kafka."},
		{"listen", "listen", "How HTTP requests are verified and limited."},
		{"alerts", "alerts", "What a follower reports, and where to."},
		{"retention", "retention", "How long things are kept."},
	},
	"tables": {
		{"facts", "text", "The fact table, as namespace.table. With routes, that of each which names none."},
		{"dead_letters", "text", "The dead-letter table, as namespace.table."},
		{"ledger", "text", "The ledger, if a rebuild has given it another name."},
		{"suffix", "text", "What a rebuild has added to the names of the routes' tables and the current states."},
	},
	"route": {
		{"by", "by", "A path in the event, several of which the first with a value counts, or {meta: topic}."},
		{"to", "{}destination", "For each value: a table, skip, or a table with keys of its own."},
		{"others", "destination", "The same for all other values. {route} in its table's name makes a table for each."},
		{"max_tables", "count", "How many tables `others` may make; by default 200."},
	},
	"by": {{"meta", "text", "topic, key, headers.NAME or wrapper.PATH."}},
	"destination": {
		{"table", "text", "The fact table, as namespace.table."},
		{"fields", "{}field", "Columns after the contract's."},
		{"rules", "{}text", "Rules after the contract's."},
		{"repairs", "{}text", "Repairs after the contract's."},
		{"partition", "[]text", "In place of the contract's."},
		{"entity", "entity", "In place of the contract's."},
		{"current", "current", "In place of the contract's."},
		{"dedupe", "dedupe", "In place of the contract's."},
		{"unknown", "ignore|reject|keep|add", "In place of the contract's."},
		{"json_schema", "json_schema", "In place of the contract's."},
	},
	"field": {
		{"type", "type", "The column's type."},
		{"from", "[]text", "A path in the event, or several of which the first with a value counts."},
		{"meta", "text", "Instead of from: key, source_time, topic, headers.NAME or wrapper.PATH."},
		{"compute", "text", "Instead of from: CEL over the raw event and the columns before this one."},
		{"hash", "hash", "Stores the value's HMAC-SHA256, in hex, in its place."},
		{"private", "flag", "Keeps the value out of statistics, and masks it wherever it is shown."},
		{"renamed_from", "text", "The name that the column had. It is renamed in place, so old rows keep their values."},
		{"optional", "flag", "Absent or null gives null."},
		{"default", "any", "The value of a field that is absent."},
		{"round", "half_up|half_even", "Allows a decimal extra digits."},
		{"exact", "flag", "Refuses a whole number that a double cannot hold."},
		{"encoding", "unscaled_base64|", "Reads a decimal as Kafka Connect writes it."},
		{"unit", "s|ms|us|ns|days", "That of a number: by default ms for a timestamp; days for a date."},
		{"layout", "text", "A strftime format."},
		{"zone", "text", "The IANA zone of text that has no offset."},
		{"min", "any", "The earliest time that is taken."},
		{"max", "any", "The latest time that is taken."},
		{"of", "field", "What each item of a list, or value of a map, is."},
		{"fields", "{}field", "Those of a struct."},
	},
	"hash": {{"secret_env", "text", "The variable with the secret."}},
	"csv": {
		{"separator", "text", "One character, or tab; by default each file tells."},
		{"header", "any", "false if the columns are the fields in order, or a list of their names; by default each file has one."},
		{"null", "any", "The text that stands for null."},
	},
	"envelope": {{"payload", "text", "The path of the event, or of an array of events."}},
	"entity": {
		{"key", "[]text", "The columns that name an entity."},
		{"order", "text", "The column that orders its states."},
	},
	"current": {
		{"table", "text", "The table, as namespace.table."},
		{"key", "[]text", "The columns that name a row."},
		{"order", "[]text", "The columns whose greatest values win; by default the offset in a topic."},
		{"deleted", "text", "A CEL expression over the columns, true if the key is gone."},
		{"partition", "[]text", "That of this table."},
	},
	"debezium": {
		{"to", "text", "The name of each mirror, with {table}, and perhaps {schema} and {db}."},
	},
	"dedupe": {
		{"key", "[]text", "The columns that name an event."},
		{"time", "text", "A timestamp or date column."},
		{"within", "duration", "How near in time a duplicate is."},
	},
	"lookup": {
		{"file", "text", "A CSV, TSV or JSON Lines file."},
		{"sql", "sql", "A query."},
		{"http", "http", "An API."},
		{"maxmind", "text", "A file in MaxMind's format."},
		{"key", "[]text", "The columns to look up."},
		{"match", "[]text", "The file's names for those."},
		{"fields", "{}field", "The columns to add."},
		{"on_miss", "null|dead_letter", "What no match gives; by default null."},
		{"on_outage", "retry|dead_letter", "What an outage gives; by default retry."},
		{"timeout", "duration", "The limit of one request; by default 5s."},
		{"cache", "cache", "How answers are kept."},
	},
	"sql": {
		{"url_env", "text", "The variable with a postgresql:// URL."},
		{"sqlite", "text", "A SQLite file."},
		{"query", "text", "A SELECT, with the key's columns as $1, $2 and so on."},
	},
	"http": {
		{"url", "text", "With {column} in its path or query."},
		{"headers", "{}text", "Headers to send."},
		{"headers_env", "{}text", "Headers, each with the variable that holds it."},
		{"query_env", "{}text", "Parameters, each with the variable that holds it."},
	},
	"cache": {
		{"ttl", "duration", "By default 5m."},
		{"max_bytes", "size", "By default 64MiB."},
	},
	"json_schema": {
		{"file", "text", "The schema of the whole event."},
		{"iglu", "[]iglu", "Folders and registries with the schemas that events name."},
		{"self_describing", "[]text", "The paths of the objects that name a schema; by default $."},
	},
	"iglu": {
		{"url", "text", "That of the registry."},
		{"api_key_env", "text", "The variable with its key."},
	},
	"listen": {
		{"address", "text", "The HOST:PORT at which `sluice run` takes this stream's requests."},
		{"protocol", "snowplow|segment|cloudevents", "The vendor's protocol that the receiver speaks."},
		{"origins", "[]text", "The pages that may send from a browser; with a protocol, by default all."},
		{"verify", "github|stripe|standard-webhooks|slack|shopify|hmac-sha256|bearer|none", "How a request proves its sender."},
		{"secret_env", "[]text", "Variables with secrets or Segment's write keys, of which any may match."},
		{"header", "text", "Where hmac-sha256 finds its signature; by default X-Signature."},
		{"max_bytes", "size", "The largest body; by default 32MiB."},
		{"max_in_flight", "count", "Requests at once; by default 1024."},
		{"timeout", "duration", "For a body to arrive, and again to be written; by default 30s."},
		{"tolerance", "duration", "The age of a signature that has a time; by default 5m."},
	},
	"alerts": {
		{"webhook", "text", "The URL that gets alerts."},
		{"webhook_env", "text", "The variable with that URL, if it is a secret."},
		{"format", "json|slack", "The form of a message; by default json."},
		{"failure_rate", "failure_rate", "A limit on the share of dead letters."},
		{"new_fingerprint", "flag", "Tells of each new kind of failure."},
		{"new_key", "flag", "Tells of each new key that no field reads."},
		{"stalled_source", "duration", "Tells when no event has come for so long."},
		{"stalled_commit", "duration", "Tells when events wait, and none has landed for so long."},
		{"failed_audit", "flag", "Tells of a failed audit; by default true."},
	},
	"failure_rate": {
		{"above", "share", "The limit, such as 5%."},
		{"window", "duration", "By default 5m."},
		{"min_events", "count", "The fewest in a window that count; by default 100."},
		{"on_breach", "go_on|throttle|buffer", "What the follower does meanwhile; by default go_on."},
		{"throttle_to", "count", "Events a second; by default 100."},
		{"buffer_for", "duration", "How long before it catches up; by default 15m."},
	},
	"retention": {
		{"closed_dead_letters", "duration", "From when each was recovered or discarded."},
		{"open_dead_letters", "duration", "From when each failed."},
		{"archive", "duration", "For what has landed."},
		{"snapshots", "duration", "By default the table's own setting, or 5d."},
	},
}

func keysOf(section string) (names []string) {
	for _, k := range sections[section] {
		names = append(names, k.name)
	}
	return names
}

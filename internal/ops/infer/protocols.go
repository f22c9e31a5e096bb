package infer

import (
	"strings"

	"github.com/sluice/sluice/internal/contract"
)

// protocolContracts have NAME for the stream's name.
var protocolContracts = map[string]string{
	contract.Snowplow: `listen:
  protocol: snowplow
  verify: none  # trackers sign nothing
  # origins: [https://*.example.com]  # the pages that may send; by default all
fields:
  event_id: {type: string, from: eid, optional: true}
  app_id: {type: string, from: aid, optional: true}
  platform: {type: string, from: p, optional: true}
  user_id: {type: string, from: uid, optional: true}
  domain_user_id: {type: string, from: duid, optional: true}
  session_id: {type: string, from: sid, optional: true}
  network_user_id: string
  page_url: {type: string, from: url, optional: true}
  derived_time: timestamp
  collector_time: timestamp
  contexts: {type: list, of: {type: struct, fields: {schema: string, data: json}}}
  # ip: {type: string, optional: true}  # an address is stored only if a field reads it
partition: [days(collector_time)]
dedupe: {key: [event_id], time: collector_time, within: 1d}  # trackers send again what was not answered
# json_schema: {iglu: [schemas, https://iglu.example.com/api]}  # checks each self-describing event and context
route: {by: name, others: "NAME.{route}"}  # a table for each event
`,
	contract.Segment: `listen:
  protocol: segment
  # secret_env: [SEGMENT_WRITE_KEY]  # variables with the write keys. Without any, it takes all, and only on loopback
fields:
  message_id: {type: string, from: messageId, optional: true}
  user_id: {type: string, from: userId, optional: true}
  anonymous_id: {type: string, from: anonymousId, optional: true}
  derived_time: timestamp
  received_at: {type: timestamp, from: receivedAt}
  # ip: string  # an address is stored only if a field reads it
partition: [days(received_at)]
route: {by: [event, type], others: "NAME.{route}"}  # a table for each tracked event, and for each other call
`,
	contract.CloudEvents: `listen:
  protocol: cloudevents
  # verify: bearer  # with secret_env: [NAME_OF_A_VARIABLE]. Without it, it listens only on loopback
fields:
  id: string
  source: string
  type: string
  time: {type: timestamp, optional: true}
  received_at: {type: timestamp, meta: source_time}
partition: [days(received_at)]
dedupe: {key: [source, id], time: received_at, within: 1d}
route: {by: type, others: "NAME.{route}"}  # a table for each type
`,
}

// ForProtocol returns a contract that lands all that a protocol's clients send, or "" if there is no such protocol.
func ForProtocol(protocol, name string) string {
	if protocolContracts[protocol] == "" {
		return ""
	}
	return "# Run it with: sluice ingest THIS_FILE --listen 127.0.0.1:8081\nname: " + contract.Scalar(name) +
		"\ntables: {dead_letters: " + name + ".dead_letters}\n" + strings.ReplaceAll(protocolContracts[protocol], `"NAME.`, `"`+name+".") +
		"unknown: add  # a column for each other key\n"
}

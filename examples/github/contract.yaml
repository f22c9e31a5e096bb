# Signed GitHub webhooks, with a table for each kind. A redelivery has the id of its delivery again, and lands once.
name: github
tables: {dead_letters: github.dead_letters}
listen: {verify: github, secret_env: [GITHUB_WEBHOOK_SECRET]}
fields:
  delivery: {type: string, meta: headers.X-GitHub-Delivery}
  received: {type: timestamp, meta: source_time}
  repository: {type: string, from: repository.full_name, optional: true}
partition: [days(received)]
# GitHub lets a delivery be sent again for three days.
dedupe: {key: [delivery], time: received, within: 4d}
route:
  by: {meta: headers.X-GitHub-Event}
  to:
    push:
      table: github.pushes
      fields:
        ref: string
        head: {type: string, from: after}
        commits: {type: list, of: {type: string, from: id}}
    ping: skip
  # Each other kind gets a table when it first comes. GitHub's payloads have hundreds of keys, so these stay JSON.
  others:
    table: "github.{route}"
    fields: {action: {type: string, optional: true}}
    unknown: keep

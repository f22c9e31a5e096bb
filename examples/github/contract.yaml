# Signed GitHub webhooks. A redelivery has the id of its delivery again, and lands once.
name: github_pushes
tables: {facts: github.pushes, dead_letters: github.dead_letters}
listen: {verify: github, secret_env: [GITHUB_WEBHOOK_SECRET]}
fields:
  delivery: {type: string, meta: headers.X-GitHub-Delivery}
  received: {type: timestamp, meta: source_time}
  repository: {type: string, from: repository.full_name}
  ref: string
  head: {type: string, from: after}
  commits: {type: list, of: {type: string, from: id}}
partition: [days(received)]
skip:
  pings: has(event.zen)
# GitHub lets a delivery be sent again for three days.
dedupe: {key: [delivery], time: received, within: 4d}

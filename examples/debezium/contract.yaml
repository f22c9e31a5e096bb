# Debezium's change events of a PostgreSQL table, as a log of states. A delete has its row in `before`, and the
# tombstone after it is skipped. A row's current state is its fact with the highest lsn, unless that has op 'd'.
name: accounts
source: events.jsonl
tables: {facts: cdc.account_changes, dead_letters: cdc.dead_letters}
fields:
  id: {type: long, from: [after.id, before.id]}
  op: string
  lsn: {type: long, from: source.lsn}
  plan: {type: string, from: after.plan, optional: true}
  balance: {type: "decimal(12,2)", from: after.balance, encoding: unscaled_base64, optional: true}
  changed_at: {type: timestamp, from: source.ts_ms}
partition: [days(changed_at)]
rules:
  known_op: op in ['c', 'u', 'd', 'r']
  known_plan: op == 'd' || plan in ['free', 'team']
# A replay must not bring back an account that has since been changed or deleted.
entity: {key: [id], order: lsn}

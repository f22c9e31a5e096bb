# promtool test rules alerts_test.yml
# The stream "bad" sets each rule off, and the others do not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="sluice",stream="bad"}', values: 0x70}
      - {series: 'up{job="sluice",stream="good"}', values: 1x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: SluiceDown
        exp_alerts: [{exp_labels: {job: sluice, stream: bad, severity: page}}]
  - interval: 1m
    input_series:
      - {series: 'sluice_audit_ok{stream="bad"}', values: 0x70}
      - {series: 'sluice_audit_ok{stream="good"}', values: 1x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: SluiceAuditFailed
        exp_alerts: [{exp_labels: {stream: bad, severity: page}}]
  - interval: 1m
    input_series:
      - {series: 'sluice_last_audit_timestamp_seconds{stream="bad"}', values: 0x70}
      - {series: 'sluice_last_audit_timestamp_seconds{stream="good"}', values: 0+60x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: SluiceAuditOverdue
        exp_alerts: [{exp_labels: {stream: bad, severity: ticket}}]
  - interval: 1m
    input_series:
      - {series: 'sluice_lag_bytes{stream="bad"}', values: 9x70}
      - {series: 'sluice_events_total{stream="bad"}', values: 5x70}
      - {series: 'sluice_lag_offsets{stream="good"}', values: 9x70}
      - {series: 'sluice_events_total{stream="good"}', values: 0+5x70}
      - {series: 'sluice_lag_offsets{stream="held"}', values: 9x70}
      - {series: 'sluice_events_total{stream="held"}', values: 5x70}
      - {series: 'sluice_buffering{stream="held"}', values: 1x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: SluiceCommitStalled
        exp_alerts: [{exp_labels: {stream: bad, severity: page}}]
  - interval: 1m
    input_series:
      - {series: 'sluice_ledger_up{stream="bad"}', values: 1x70}
      - {series: 'sluice_sources_up{stream="bad"}', values: 0x70}
      - {series: 'sluice_ledger_up{stream="good"}', values: 1x70}
      - {series: 'sluice_sources_up{stream="good"}', values: 1x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: SluiceOutage
        exp_alerts: [{exp_labels: {stream: bad, severity: page}}]
  - interval: 1m
    input_series:
      - {series: 'sluice_events_total{stream="bad"}', values: 0+100x70}
      - {series: 'sluice_dead_letters_total{stream="bad",error_type="PARSE_ERROR"}', values: 0+3x70}
      - {series: 'sluice_dead_letters_total{stream="bad",error_type="RULE_VIOLATION"}', values: 0+3x70}
      - {series: 'sluice_events_total{stream="good"}', values: 0+100x70}
      - {series: 'sluice_dead_letters_total{stream="good",error_type="PARSE_ERROR"}', values: 0+3x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: SluiceDeadLetterRate
        exp_alerts: [{exp_labels: {stream: bad, severity: ticket}}]
  - interval: 1m
    input_series:
      - {series: 'sluice_alerts_undelivered{stream="bad"}', values: 1x70}
      - {series: 'sluice_alerts_undelivered{stream="good"}', values: 0x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: SluiceWebhookDown
        exp_alerts: [{exp_labels: {stream: bad, severity: ticket}}]

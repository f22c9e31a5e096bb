# Rules for a follower with `--metrics ADDR`, scraped as the job "sluice".
# Counts come from the ledger, so all followers of a stream report the same: hence max, not sum.
groups:
  - name: sluice
    rules:
      - alert: SluiceDown
        expr: up{job="sluice"} == 0
        for: 5m
        labels: {severity: page}
      - alert: SluiceAuditFailed
        expr: min by (stream) (sluice_audit_ok) == 0
        labels: {severity: page}
      - alert: SluiceAuditOverdue
        expr: time() - max by (stream) (sluice_last_audit_timestamp_seconds) > 3600
        labels: {severity: ticket}
      - alert: SluiceCommitStalled
        expr: |
          (max by (stream) (sluice_lag_offsets or sluice_lag_bytes) > 0)
          and (max by (stream) (increase(sluice_events_total[5m])) == 0)
          unless (max by (stream) (sluice_buffering) == 1)
        for: 5m
        labels: {severity: page}
      - alert: SluiceOutage
        expr: min by (stream) (sluice_ledger_up * sluice_sources_up) == 0
        for: 5m
        labels: {severity: page}
      - alert: SluiceDeadLetterRate
        expr: |
          max by (stream) (
            sum without (error_type) (rate(sluice_dead_letters_total[5m])) / rate(sluice_events_total[5m])
          ) > 0.05
        for: 5m
        labels: {severity: ticket}
      - alert: SluiceContractBroken
        expr: min by (file) (sluice_contract_ok) == 0
        for: 5m
        labels: {severity: ticket}
      - alert: SluiceWebhookDown
        expr: max by (stream) (sluice_alerts_undelivered) > 0
        for: 10m
        labels: {severity: ticket}

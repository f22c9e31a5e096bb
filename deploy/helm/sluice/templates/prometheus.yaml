{{- if .Values.prometheus.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "sluice.metadata" . | nindent 2 }}
    {{- range $key, $value := .Values.prometheus.labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  # The rules know the job as "sluice".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "sluice.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "sluice.metadata" . | nindent 2 }}
    {{- range $key, $value := .Values.prometheus.labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}

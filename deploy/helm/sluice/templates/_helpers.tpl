{{- define "sluice.name" -}}
{{ contains "sluice" .Release.Name | ternary .Release.Name (printf "%s-sluice" .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "sluice.selector" -}}
app.kubernetes.io/name: sluice
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sluice.metadata" -}}
name: {{ include "sluice.name" . }}
labels:
  {{- include "sluice.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "sluice.ports" -}}
{{- $ports := merge (dict "metrics" 9464) .Values.ports }}
{{- if .Values.console.enabled }}{{ $_ := set $ports "console" 8080 }}{{ end }}
{{- toYaml $ports }}
{{- end }}

{{- if not .Values.existingConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sluice.metadata" . | nindent 2 }}
data:
  {{- range $file, $text := .Values.contracts }}
  {{- if not (kindIs "string" $text) }}
  {{- fail (printf "contracts.%s must be a text, since Helm would sort a mapping's keys, and so the columns; use --set-file, or a block with |" $file) }}
  {{- end }}
  {{ quote $file }}: {{ toJson $text }}
  {{- end }}
{{- end }}

apiVersion: v1
kind: Service
metadata:
  {{- include "sluice.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "sluice.selector" . | nindent 4 }}
  ports:
    {{- range $name, $port := include "sluice.ports" . | fromYaml }}
    - {name: {{ quote $name }}, port: {{ $port }}}
    {{- end }}

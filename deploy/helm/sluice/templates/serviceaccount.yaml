apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sluice.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}

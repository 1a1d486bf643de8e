apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "sandboard.labels" . | nindent 4 }}
data:
  sandboard.yaml: | {{- include "sandboard.config" . | nindent 4 }}

apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "sandboard.labels" . | nindent 4 }}
spec:
  selector: {{- include "sandboard.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    {{- if .Values.e2b.enabled }}
    - {name: e2b, port: 8081, targetPort: e2b}
    {{- end }}

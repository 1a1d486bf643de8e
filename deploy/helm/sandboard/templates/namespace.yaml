{{- if .Values.sandboxes.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "sandboard.sandboxNamespace" . | quote }}
  labels:
    {{- include "sandboard.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    # Deleting it would delete every workspace.
    helm.sh/resource-policy: keep
{{- end }}

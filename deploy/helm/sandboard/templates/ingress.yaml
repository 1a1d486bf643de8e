{{- if .Values.ingress.enabled }}
{{- $public := urlParse .Values.publicURL }}
{{- if ne $public.scheme "https" }}
{{- fail "with an Ingress, publicURL must begin with https://" }}
{{- end }}
{{- $routes := list (dict "host" $public.hostname "path" ($public.path | default "/") "port" "http") }}
{{- with .Values.previewDomain }}
{{- $routes = append $routes (dict "host" (include "sandboard.wildcard" .) "path" "/" "port" "http") }}
{{- end }}
{{- if .Values.e2b.enabled }}
{{- $domain := required "with an Ingress, e2b.domain is required" .Values.e2b.domain }}
{{- $routes = append $routes (dict "host" (include "sandboard.wildcard" $domain) "path" "/" "port" "e2b") }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "sandboard.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.ingress.annotations | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - secretName: {{ .Values.ingress.tlsSecret | quote }}
      hosts:
        {{- range $routes }}
        - {{ .host | quote }}
        {{- end }}
  rules:
    {{- range $routes }}
    - host: {{ .host | quote }}
      http:
        paths:
          - path: {{ .path | quote }}
            pathType: Prefix
            backend: {service: {name: {{ $.Release.Name | quote }}, port: {name: {{ .port }}}}}
    {{- end }}
{{- end }}

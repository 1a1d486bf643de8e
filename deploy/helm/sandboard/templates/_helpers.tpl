{{- define "sandboard.labels" -}}
app.kubernetes.io/name: sandboard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sandboard.sandboxNamespace" -}}
{{- $name := .Values.sandboxes.namespace | default (printf "%s-sandboxes" .Release.Name) | toString }}
{{- if eq $name .Release.Namespace }}
{{- fail "sandboxes.namespace must differ from the release's: the role there may run Pods, and so read any Secret" }}
{{- end }}
{{- $name }}
{{- end }}

{{- define "sandboard.config" -}}
{{- $_ := required "s3.endpoint is required" .Values.s3.endpoint }}
{{- $_ := required "s3.bucket is required" .Values.s3.bucket }}
{{- $config := deepCopy .Values.config }}
{{- $provider := merge (dict "type" "kubernetes" "namespace" (include "sandboard.sandboxNamespace" .)) .Values.sandboxes.provider }}
{{- $_ := set $provider "internet" .Values.sandboxes.internet }}
{{- $_ := set $config "providers" (prepend ($config.providers | default list) $provider) }}
{{- $s3 := ternary (omit .Values.s3 "access_key" "secret_key") .Values.s3 (hasKey .Values.s3 "credentials") }}
{{- $_ := set $config "archives" (merge (dict "s3" $s3) ($config.archives | default dict)) }}
{{- toYaml $config }}
{{- end }}

{{- define "sandboard.wildcard" -}}
*.{{ . | lower | trimPrefix "*." | splitList ":" | first }}
{{- end }}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "sandboard.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "sandboard.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sandboard.labels" . | nindent 8 }}
      annotations:
        # A changed configuration restarts the replicas.
        checksum/config: {{ include "sandboard.config" . | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      imagePullSecrets: {{- toYaml .Values.imagePullSecrets | nindent 8 }}
      # Their variables would begin with SANDBOARD_, like the server's own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "sandboard.labels" . | nindent 14 }}
      containers:
        - name: dashboard
          image: {{ required "image is required: build one from the Dockerfile" .Values.image | quote }}
          command: [dashboard]
          args: [--log-format=json, --no-link]
          envFrom:
            - secretRef: {name: {{ .Values.secretName | quote }}}
          env:
            # Named one by one, so that no replica starts on a database or a key of its own.
            {{- range list "SANDBOARD_DATABASE" "SANDBOARD_ADMIN_TOKEN" "SANDBOARD_SECRET_KEY" }}
            - name: {{ . }}
              valueFrom: {secretKeyRef: {name: {{ $.Values.secretName | quote }}, key: {{ . }}}}
            {{- end }}
            # These are no flags, so that dashboard check has them too.
            - {name: SANDBOARD_LISTEN, value: ":8080"}
            - {name: SANDBOARD_E2B_LISTEN, value: {{ ternary ":8081" "" .Values.e2b.enabled | quote }}}
            - {name: SANDBOARD_DATA, value: /data}
            - {name: SANDBOARD_CONFIG, value: /etc/sandboard/sandboard.yaml}
            - {name: SANDBOARD_PUBLIC_URL, value: {{ required "publicURL is required" .Values.publicURL | quote }}}
            - {name: SANDBOARD_PREVIEW_DOMAIN, value: {{ .Values.previewDomain | quote }}}
            - {name: SANDBOARD_E2B_DOMAIN, value: {{ .Values.e2b.domain | quote }}}
          ports:
            - {name: http, containerPort: 8080}
            {{- if .Values.e2b.enabled }}
            - {name: e2b, containerPort: 8081}
            {{- end }}
          # The first replica of a new version migrates the database before it listens.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 600}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 3, timeoutSeconds: 5}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/sandboard, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: {{ .Release.Name | quote }}}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}

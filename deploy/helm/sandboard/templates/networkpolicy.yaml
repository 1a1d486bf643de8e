# Nothing may connect to a sandbox: the server reaches it through the API server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ include "sandboard.sandboxNamespace" . | quote }}
  labels: {{- include "sandboard.labels" . | nindent 4 }}
  annotations:
    # Sandboxes outlive an uninstall.
    helm.sh/resource-policy: keep
spec:
  podSelector:
    matchExpressions:
      - {key: sandboard.kubernetes.sandbox, operator: Exists}
  policyTypes: [Ingress, Egress]
  egress:
    {{- if .Values.sandboxes.internet }}
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
        {{- range .Values.sandboxes.resolvers }}
        - ipBlock: {cidr: {{ . | quote }}}
        {{- end }}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
    {{- end }}
    {{- with .Values.sandboxes.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}

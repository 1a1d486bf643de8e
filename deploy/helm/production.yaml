# Values for the chart. docs/guides/kubernetes.md says what to change.
image: sandboard.invalid/sandboard:v1
publicURL: https://ops.example.com
previewDomain: previews.example.net
e2b: {enabled: true, domain: e2b.example.net}
ingress:
  enabled: true
  tlsSecret: sandboard-tls
s3:
  endpoint: https://s3.example.com
  bucket: sandboard
sandboxes:
  provider: {name: cluster, image: "python:3.13-slim", memory: 1GiB}
config:
  profiles:
    - name: base
      warm: 2
      outbound:
        allow: [pypi.org, files.pythonhosted.org]
  access:
    # The range in which the Ingress controller's Pods have their addresses.
    trusted_proxies: [10.0.0.0/8]

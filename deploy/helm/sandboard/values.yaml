# docs/guides/kubernetes.md says how to install the chart.

# Required: an image built from the Dockerfile, with its tag.
image: ""
imagePullSecrets: []
# Set it to 0 before an upgrade that has a migration.
replicas: 2
resources:
  requests: {cpu: 100m, memory: 256Mi, ephemeral-storage: 64Mi}
  limits: {memory: 2Gi}
# For the replicas' service account, such as to give it a cloud role.
serviceAccountAnnotations: {}

# Required: where browsers reach the server.
publicURL: ""
# The domain below which links to ports are served.
previewDomain: ""
# The E2B protocol, on port 8081, and the domain below which it is served.
e2b: {enabled: false, domain: ""}

# Routes publicURL, and every name below the two domains.
ingress:
  enabled: false
  className: ""
  # A Secret whose certificate has those three names.
  tlsSecret: sandboard-tls
  # Other controllers ignore these. Have yours stream bodies of any size, and wait for quiet commands.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "86400"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "86400"

# A Secret of yours, whose keys become the server's environment. It needs SANDBOARD_DATABASE,
# SANDBOARD_ADMIN_TOKEN and SANDBOARD_SECRET_KEY, and the variables that are named below.
secretName: sandboard

# The configuration's archives.s3. The endpoint and the bucket are required. With credentials: chain, the keys are left out.
s3:
  endpoint: ""
  bucket: ""
  access_key: ${S3_ACCESS_KEY}
  secret_key: ${S3_SECRET_KEY}

sandboxes:
  # Default: the release's name and -sandboxes. It may not be the release's own.
  namespace: ""
  # Makes it, with the restricted level of Pod Security enforced.
  createNamespace: true
  # Lets sandboxes reach the cluster's DNS and public addresses.
  internet: false
  # With internet, the ranges in which port 53 is open. A Pod's resolver may be on its node and not in
  # kube-system: at a link-local address, or with NodeLocal DNSCache at the address of the DNS service.
  resolvers: [0.0.0.0/0]
  # More egress rules of a NetworkPolicy, such as for a package mirror.
  egress: []
  # The provider's settings.
  provider:
    name: cluster
    image: python:3.13-slim

# The rest of the configuration, such as policy, profiles, access and more providers.
config: {}

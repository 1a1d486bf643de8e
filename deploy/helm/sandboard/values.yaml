# docs/providers/kubernetes.md explains each value.

# Required: an image built from the Dockerfile, with its tag.
image: ""
imagePullSecrets: []
replicas: 2
resources:
  requests: {cpu: 100m, memory: 256Mi, ephemeral-storage: 64Mi}
  limits: {memory: 2Gi}
# For the replicas' service account, such as to give it a cloud role.
serviceAccountAnnotations: {}

# Required: where browsers reach the server.
publicURL: ""
previewDomain: ""
e2b: {enabled: false, domain: ""}

# A Secret of yours, whose keys become the server's environment. It needs SANDBOARD_DATABASE,
# SANDBOARD_ADMIN_TOKEN and SANDBOARD_SECRET_KEY, and the variables that are named below.
secretName: sandboard

# The configuration's archives.s3. The endpoint and the bucket are required.
s3:
  endpoint: ""
  bucket: ""
  access_key: ${S3_ACCESS_KEY}
  secret_key: ${S3_SECRET_KEY}

sandboxes:
  # Default: the release's name and -sandboxes.
  namespace: ""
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

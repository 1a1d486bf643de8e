# docs/reference/settings.md lists every key.
providers:
  - name: box
    type: docker
    host: unix:///var/run/docker.sock
    image: python:3.13-slim
    memory: 1GiB
    cpus: 1
    disk: 10GiB
profiles:
  - name: base
    warm: 2
    outbound:
      allow: [pypi.org, files.pythonhosted.org]
access:
  trusted_proxies: [127.0.0.1]

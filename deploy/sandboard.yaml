# The configuration that compose.yaml mounts. docs/reference/settings.md lists every key.
providers:
  - name: box
    type: docker
    host: unix:///var/run/docker.sock
    image: python:3.13-slim
    memory: 1GiB
    cpus: 1
archives:
  exclude: [node_modules, .venv]

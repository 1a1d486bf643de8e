providers:
  - {name: local, type: local, cost_per_hour: 0.12, memory: 256MiB}
  - name: local-large
    type: local
    cost_per_hour: 0.48
    watch: {tenant_label: app.tenant, session_label: app.session, user_label: app.user}
profiles:
  - {name: analysis, memory: 512MiB, env: {TZ: UTC}, setup: "mkdir -p results"}
  - {name: installs, outbound: {allow: [packages.example.com]}}
  - name: charts
    memory: 512MiB
    env: {PYTHONPATH: /tmp/packages}
    setup: "mkdir -p /tmp/packages && echo '# A sample package.' > /tmp/packages/seaborn.py"
    warm: 2
policy:
  scan_every: 10s
  # Leaks wait for the presenter, who can reap them at once.
  auto_reap: false
  orphan_grace: 0s
  pause_after: 8h
  reap_after: 96h
  tenants:
    initech: {pause_after: 4h, max_live: 40}
archives:
  exclude: [node_modules]
webhooks:
  - {name: on-call, url: "http://RECEIVER/sample", secret: whsec_SECRET, types: [trouble, provider.up, session.created]}

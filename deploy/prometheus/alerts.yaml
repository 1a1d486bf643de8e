# Alert rules for Sandboard's /metrics, scraped as the job "sandboard" with a viewer token of all tenants.
# Every replica reports the whole fleet, so those figures are taken with max or min.
groups:
  - name: sandboard
    rules:
      - alert: SandboardDown
        expr: up{job="sandboard"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer, or cannot reach its database."}
      - alert: SandboardAbsent
        # A replica that leaves service discovery has no series at all, so no other rule can fire.
        expr: absent(up{job="sandboard"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Prometheus finds no replica to scrape. None is running or ready, or the job has another name."}
      - alert: SandboardErrors
        expr: sum(rate(sandboard_http_requests_total{status=~"5.."}[5m])) / sum(rate(sandboard_http_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "More than 5% of requests fail."}
      - alert: SandboardProviderDown
        expr: max by (provider) (sandboard_provider_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Provider {{ $labels.provider }} does not answer. Its sessions keep their sandboxes."}
      - alert: SandboardProviderFailing
        expr: max by (provider) (sandboard_provider_healthy) == 0 and max by (provider) (sandboard_provider_up) == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Calls to provider {{ $labels.provider }} fail. The providers page has the error."}
      - alert: SandboardCheckpointsFailing
        expr: max(sandboard_recent_checkpoint_failures) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Checkpoints or archives could not be saved. The events say whose, and why."}
      - alert: SandboardSandboxesStuck
        expr: max by (provider) (sandboard_troubled_sandboxes) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Sandboxes on {{ $labels.provider }} cannot be archived, paused or deleted."}
      - alert: SandboardLeaks
        expr: max by (provider) (sandboard_leak_cost_per_hour) > 0
        for: 2h
        labels: {severity: warning}
        annotations: {summary: "Sandboxes on {{ $labels.provider }} cost money, and serve no session."}
      - alert: SandboardFailureSpreading
        expr: max(sandboard_spreading_failures) > 0
        labels: {severity: warning}
        annotations: {summary: "A new failure has met several users. The overview names it."}
      - alert: SandboardCleanupBraked
        expr: max(sandboard_braked_plans) > 0
        labels: {severity: warning}
        annotations: {summary: "Automatic cleanup has stopped, and its draft waits for an admin."}
      - alert: SandboardDeletionsHeld
        expr: max(sandboard_deletions_held) == 1
        labels: {severity: warning}
        annotations: {summary: "The database may have gone back in time. Nothing is deleted until an admin releases it."}
      - alert: SandboardErasureUndone
        expr: max(sandboard_undone_erasures) > 0
        labels: {severity: critical}
        annotations: {summary: "A restored database has brought erased sessions back. A draft erases them again."}
      - alert: SandboardDiskLow
        expr: sandboard_disk_free_bytes / sandboard_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The data disk of {{ $labels.instance }} is over 90% full."}
      - alert: SandboardWebhookFailing
        expr: max(sandboard_failing_webhooks) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A webhook fails. Its events wait, and the overview has the error."}
      - alert: SandboardReplicasDiffer
        expr: max(sandboard_config_versions) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The replicas run on different configuration files."}

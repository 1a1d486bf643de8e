rule_files: [alerts.yaml]
tests:
  - name: a provider that is down alerts once, not for each replica, and not as failing too
    interval: 1m
    input_series:
      - {series: 'sandboard_provider_up{provider="box", instance="a"}', values: 1 0x20}
      - {series: 'sandboard_provider_up{provider="box", instance="b"}', values: 1 0x20}
      - {series: 'sandboard_provider_healthy{provider="box", instance="a"}', values: 1 0x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: SandboardProviderDown}
      - eval_time: 4m
        alertname: SandboardProviderDown
        exp_alerts:
          - exp_labels: {severity: critical, provider: box}
            exp_annotations: {summary: Provider box does not answer. Its sessions keep their sandboxes.}
      - {eval_time: 15m, alertname: SandboardProviderFailing}
  - name: a rolling change of the configuration is no alarm, and one that stops halfway is
    interval: 1m
    input_series:
      - {series: sandboard_config_versions, values: 2x4 1x4 2x15}
    alert_rule_test:
      - {eval_time: 12m, alertname: SandboardReplicasDiffer}
      - eval_time: 22m
        alertname: SandboardReplicasDiffer
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The replicas run on different configuration files.}
  - name: one replica that leaves discovery is no alarm, and the last one is, until one returns
    interval: 1m
    input_series:
      - {series: 'up{job="sandboard", instance="a"}', values: 1x2 stale}
      - {series: 'up{job="sandboard", instance="b"}', values: 1x9 stale}
      - {series: 'up{job="sandboard", instance="c"}', values: _x20 1x5}
      - {series: 'up{job="other", instance="d"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: SandboardAbsent}
      - {eval_time: 11m, alertname: SandboardAbsent}
      - eval_time: 13m
        alertname: SandboardAbsent
        exp_alerts:
          - exp_labels: {severity: critical, job: sandboard}
            exp_annotations:
              summary: Prometheus finds no replica to scrape. None is running or ready, or the job has another name.
      - {eval_time: 22m, alertname: SandboardAbsent}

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

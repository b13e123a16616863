# Cases for `promtool test rules`, with two replicas of the placer.
rule_files: [../../deploy/helm/nodefacts/files/placer-alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a handover is no outage, and the loss of both replicas is one
    interval: 1m
    input_series:
      - {series: 'nodefacts_placer_leader{instance="a"}', values: '1x9 stale'}
      - {series: 'nodefacts_placer_leader{instance="b"}', values: '0x10 1x9 stale'}
    alert_rule_test:
      - {eval_time: 16m, alertname: NodefactsNoPlacer, exp_alerts: []}
      - eval_time: 28m
        alertname: NodefactsNoPlacer
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No placer leads, so no gang starts. If none runs, a gang's pods cannot be made."

  - name: only the replica with a fault is named
    interval: 1m
    input_series:
      - {series: 'nodefacts_placer_faults{instance="a"}', values: '0x10'}
      - {series: 'nodefacts_placer_faults{instance="b"}', values: '1x10'}
    alert_rule_test:
      - {eval_time: 3m, alertname: NodefactsPlacerFault, exp_alerts: []}
      - eval_time: 6m
        alertname: NodefactsPlacerFault
        exp_alerts:
          - exp_labels: {severity: critical, instance: b}
            exp_annotations:
              summary: "A placer lacks a permission, or its API server fails or is too slow. See its /readyz."

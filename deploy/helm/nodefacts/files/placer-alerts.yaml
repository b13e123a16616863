# A Prometheus rule file. The chart adds it to its PrometheusRule if placer.enabled is set.
groups:
  - name: nodefacts-placer
    rules:
      - alert: NodefactsNoPlacer
        expr: absent(nodefacts_placer_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No placer leads, so no gang starts. If none runs, a gang's pods cannot be made."
      - alert: NodefactsPlacerFault
        expr: nodefacts_placer_faults > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A placer lacks a permission, or its API server fails or is too slow. See its /readyz."

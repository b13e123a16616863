# A Prometheus rule file. The chart installs it as a PrometheusRule if alerts.enabled is set.
groups:
  - name: nodefacts
    rules:
      - alert: NodefactsNoLeader
        expr: absent(nodefacts_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No master leads. Labels stay, but new nodes get none."
      - alert: NodefactsMasterFault
        expr: nodefacts_master_faults > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A master lacks a permission, or its API server fails or is too slow. See its /readyz."
      - alert: NodefactsChangeHeld
        expr: nodefacts_changes_held > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The brake holds a change. See `nodefacts approve --dry-run`."
      - alert: NodefactsNodesUnheard
        expr: nodefacts_nodes_unheard > 0 and on (instance) nodefacts_leader == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Some nodes have no connected agent. See `nodefacts status`."
      - alert: NodefactsNodeSilent
        expr: max by (node) (nodefacts_node_silent) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The agent of node {{ $labels.node }} is silent, so the node's health is unknown. Check the agent's pod."
      - alert: NodefactsFactsUnknown
        expr: nodefacts_nodes_with_unknown_facts > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "A read fails on some nodes. GPU labels go after the grace period."
      - alert: NodefactsPatchesFailing
        expr: rate(nodefacts_node_patch_failures_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Node patches fail. The master's log says why."
      - alert: NodefactsAgentsRefused
        expr: rate(nodefacts_agents_refused_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Agents are refused for their {{ $labels.reason }}."
      - alert: NodefactsRuleBroken
        expr: nodefacts_rule_broken == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} of {{ $labels.object }} is broken. See its Events."
      - alert: NodefactsConfigRefused
        expr: nodefacts_config_error == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The configuration was refused. A master that restarts now will not start."
      - alert: NodefactsCertificateExpiring
        expr: nodefacts_certificate_expiry_seconds - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The serving certificate ends within a week."
      - alert: NodefactsHardwareFailing
        expr: max by (node, device, check, remedy) (nodefacts_fault{level="fail"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The check {{ $labels.check }} fails on {{ $labels.device }} of node {{ $labels.node }}; remedy: {{ $labels.remedy }}. See `nodefacts status {{ $labels.node }}`."
      - alert: NodefactsHardwareWarning
        expr: max by (node, device, check, remedy) (nodefacts_fault{level="warn"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The check {{ $labels.check }} warns on {{ $labels.device }} of node {{ $labels.node }}. See `nodefacts status {{ $labels.node }}`."
      - alert: NodefactsFaultsLeftOut
        expr: max(nodefacts_series_left_out{metric="fault"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} more hardware faults have no alert of their own. See `nodefacts status --problems`."
      - alert: NodefactsLedgerUnwritten
        expr: max(nodefacts_ledger_error) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Faults are not recorded in the ledger. `nodefacts status` says why."
      - alert: NodefactsTopologyStale
        expr: max(nodefacts_numa_errors) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The NodeResourceTopology of {{ $value }} nodes is not updated. `nodefacts status` says why."

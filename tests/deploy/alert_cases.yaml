# Cases for `promtool test rules`. Two replicas are scraped, and only the leader names faults.
rule_files: [../../deploy/helm/nodefacts/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a second node gets an alert of its own, and a handover starts none again
    interval: 1m
    input_series:
      - series: 'nodefacts_fault{instance="a",node="gpu-07",device="0000:13:00.0",check="xid",level="fail",remedy="reboot"}'
        values: '1x10 stale'
      - series: 'nodefacts_fault{instance="b",node="gpu-07",device="0000:13:00.0",check="xid",level="fail",remedy="reboot"}'
        values: '_x11 1x10'
      - series: 'nodefacts_fault{instance="b",node="gpu-08",device="0000:10:00.0",check="xid",level="fail",remedy="reset"}'
        values: '_x11 1x5 stale'
    alert_rule_test:
      - {eval_time: 1m, alertname: NodefactsHardwareFailing, exp_alerts: []}
      - eval_time: 12m
        alertname: NodefactsHardwareFailing
        exp_alerts:
          - &first
            exp_labels: {severity: critical, node: gpu-07, device: "0000:13:00.0", check: xid, remedy: reboot}
            exp_annotations:
              summary: "The check xid fails on 0000:13:00.0 of node gpu-07; remedy: reboot. See `nodefacts status gpu-07`."
      - eval_time: 14m
        alertname: NodefactsHardwareFailing
        exp_alerts:
          - *first
          - exp_labels: {severity: critical, node: gpu-08, device: "0000:10:00.0", check: xid, remedy: reset}
            exp_annotations:
              summary: "The check xid fails on 0000:10:00.0 of node gpu-08; remedy: reset. See `nodefacts status gpu-08`."
      - {eval_time: 19m, alertname: NodefactsHardwareFailing, exp_alerts: [*first]}

  - name: a warning pages nobody, and takes half an hour
    interval: 1m
    input_series:
      - series: 'nodefacts_fault{instance="a",node="gpu-07",device="0000:13:00.0",check="slowdown",level="warn",remedy="inspect"}'
        values: '1x40'
    alert_rule_test:
      - {eval_time: 35m, alertname: NodefactsHardwareFailing, exp_alerts: []}
      - {eval_time: 25m, alertname: NodefactsHardwareWarning, exp_alerts: []}
      - eval_time: 35m
        alertname: NodefactsHardwareWarning
        exp_alerts:
          - exp_labels: {severity: warning, node: gpu-07, device: "0000:13:00.0", check: slowdown, remedy: inspect}
            exp_annotations:
              summary: "The check slowdown warns on 0000:13:00.0 of node gpu-07. See `nodefacts status gpu-07`."

  - name: what is left out, silent or unwritten is said
    interval: 1m
    input_series:
      - {series: 'nodefacts_series_left_out{instance="a",metric="fault"}', values: '130x20'}
      - {series: 'nodefacts_series_left_out{instance="b",metric="fault"}', values: '0x20'}
      - {series: 'nodefacts_series_left_out{instance="a",metric="node_silent"}', values: '900x20'}
      - {series: 'nodefacts_node_silent{instance="a",node="gpu-09"}', values: '1x20'}
      - {series: 'nodefacts_ledger_error{instance="a"}', values: '1x20'}
      - {series: 'nodefacts_leader{instance="a"}', values: '1x20'}
    alert_rule_test:
      - eval_time: 3m
        alertname: NodefactsFaultsLeftOut
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "130 more hardware faults have no alert of their own. See `nodefacts status --problems`."
      - eval_time: 3m
        alertname: NodefactsNodeSilent
        exp_alerts:
          - exp_labels: {severity: warning, node: gpu-09}
            exp_annotations:
              summary: "The agent of node gpu-09 is silent, so the node's health is unknown. Check the agent's pod."
      - {eval_time: 10m, alertname: NodefactsLedgerUnwritten, exp_alerts: []}
      - eval_time: 16m
        alertname: NodefactsLedgerUnwritten
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Faults are not recorded in the ledger. `nodefacts status` says why."
      - {eval_time: 16m, alertname: NodefactsNoLeader, exp_alerts: []}

  - name: a master in trouble
    interval: 1m
    input_series:
      - {series: 'nodefacts_leader{instance="a"}', values: '1x20 0x60'}
      - {series: 'nodefacts_nodes_unheard{instance="a"}', values: '2x80'}
      - {series: 'nodefacts_master_faults{instance="a"}', values: '1x80'}
      - {series: 'nodefacts_changes_held{instance="a"}', values: '3x80'}
      - {series: 'nodefacts_nodes_with_unknown_facts{instance="a"}', values: '1x80'}
      - {series: 'nodefacts_node_patch_failures_total{instance="a"}', values: '0+1x80'}
      - {series: 'nodefacts_agents_refused_total{instance="a",reason="token"}', values: '0+1x80'}
      - {series: 'nodefacts_rule_broken{instance="a",object="site",rule="large"}', values: '1x80'}
      - {series: 'nodefacts_config_error{instance="a"}', values: '1x80'}
      - {series: 'nodefacts_numa_errors{instance="a"}', values: '2x80'}
      - {series: 'nodefacts_certificate_expiry_seconds{instance="a"}', values: '86400x80'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing",alertname=~".*(Leader|Unheard)"})
        eval_time: 18m
        exp_samples: [{labels: '{alertname="NodefactsNodesUnheard"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="NodefactsNoLeader"}', value: 1}
          - {labels: '{alertname="NodefactsMasterFault"}', value: 1}
          - {labels: '{alertname="NodefactsChangeHeld"}', value: 1}
          - {labels: '{alertname="NodefactsFactsUnknown"}', value: 1}
          - {labels: '{alertname="NodefactsPatchesFailing"}', value: 1}
          - {labels: '{alertname="NodefactsAgentsRefused"}', value: 1}
          - {labels: '{alertname="NodefactsRuleBroken"}', value: 1}
          - {labels: '{alertname="NodefactsConfigRefused"}', value: 1}
          - {labels: '{alertname="NodefactsTopologyStale"}', value: 1}
          - {labels: '{alertname="NodefactsCertificateExpiring"}', value: 1}

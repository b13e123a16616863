rules: [../taint-on-fault.yaml]
config: [config/taints.yaml]
tests:
  - name: any failure taints a node
    fake: h100-worn
    labels: {gpu-health: degraded}
    taints: ["example.com/hardware-fault=true:NoSchedule"]
  - name: a healthy node is not tainted
    fake: h100-rdma
    faults: []
    taints: []

rules: [../taint-lost-gpu.yaml]
config: [config/taints.yaml]
tests:
  - name: a node that has lost a GPU is tainted
    fake: h100-lost
    taints: ["example.com/gpu-lost=true:NoSchedule"]
  - name: another fault does not taint it
    fake: h100-worn
    taints: []

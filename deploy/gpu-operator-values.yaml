# Values for NVIDIA's gpu-operator chart, to run it with nodefacts in place of its NFD and GFD.
# On a cluster that runs them now, follow docs/migrate.md first: removing NFD strips its labels.
nfd:
  enabled: false
gfd:
  enabled: false
# The Operator's default. It wins over the device plugin's files, and nodefacts must know it too:
# see "With the GPU Operator" in docs/install.md.
mig:
  strategy: single
# The driver's pod must start on a node that is held for repair, or the repair could not be checked.
daemonsets:
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    - {key: status-taint.cluster-autoscaler.kubernetes.io/hardware-fault, operator: Exists}
    - {key: status-taint.cluster-autoscaler.kubernetes.io/quarantine, operator: Exists}

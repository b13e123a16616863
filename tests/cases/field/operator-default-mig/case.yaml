source: https://github.com/NVIDIA/gpu-operator/issues/835
command: labels --root root -o json --gpu-config values.yaml
expect:
  labels:
    nvidia.com/mig.strategy: single
    nvidia.com/gpu.count: '4'
    nvidia.com/gpu.replicas: '5'
    nvidia.com/gpu.product: NVIDIA-A100-SXM4-40GB-MIG-3g.20gb-SHARED
  or: 'a warning that names gpu.migStrategy: single'

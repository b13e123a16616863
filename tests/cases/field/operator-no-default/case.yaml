source: https://github.com/NVIDIA/gpu-operator/pull/674
command: labels --root root -o json --gpu-config values.yaml
expect:
  labels:
    nvidia.com/gpu.product: Tesla-T4
    nvidia.com/gpu.replicas: '1'
    nvidia.com/gpu.sharing-strategy: none
    nvidia.com/mps.capable: 'false'

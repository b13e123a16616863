source: https://github.com/NVIDIA/gpu-operator/issues/132
command: labels --root root -o json --gpus gpus.yaml
expect:
  labels:
    nvidia.com/gpu.replicas: '0'
  problems:
  - GPU 0 has MIG on and no instances

source: https://github.com/NVIDIA/k8s-device-plugin/issues/628
command: labels --root root -o json --gpu-config plugin.yaml
expect:
  exit: 0
  labels:
    nvidia.com/gpu.replicas: '6'
    nvidia.com/gpu.product: Tesla-T4-SHARED
  stderr: warns that id has no effect

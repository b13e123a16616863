source: https://github.com/NVIDIA/k8s-device-plugin/issues/321
command: why -f pod.yaml --from-file nodes.json -o json
expect:
  stdout: names nvidia.com/gpu.shared as what the node offers, and does not blame the plugin

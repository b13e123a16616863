source: https://github.com/kubernetes-sigs/node-feature-discovery/issues/849
command: labels --root root -o json --config nfd-worker.conf
expect:
  labels:
    feature.node.kubernetes.io/cpu-cpuid.SSE42: 'true'
    feature.node.kubernetes.io/cpu-cpuid.BMI2: 'true'
    feature.node.kubernetes.io/cpu-cpuid.POPCNT: 'true'

source: https://github.com/kubernetes-sigs/node-feature-discovery/issues/1855
command: labels --root root -o json --rules rules.yaml
expect:
  labels:
    example.com/vfio_pci: 'true'
  or: a problem that names the missing modules.builtin

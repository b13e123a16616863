source: https://github.com/kubernetes-sigs/node-feature-discovery/pull/521
command: labels --root root -o json --config nfd-worker.conf
expect:
  exit: 0
  labels:
    feature.node.kubernetes.io/usb-ff_0403_METER01.present: 'true'
  stderr: warns that matchOn is the form NFD dropped, that the rule is skipped, and to rewrite it with matchFeatures

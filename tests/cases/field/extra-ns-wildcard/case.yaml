source: https://github.com/kubernetes-sigs/node-feature-discovery/issues/1022
command: labels --root root -o json --config nfd-master.conf
expect:
  absent:
  - ml.example.com/pool
  stderr: warns that extraLabelNs takes no wildcard, naming the entry

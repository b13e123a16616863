# A variable and a back-reference, with a resource and an annotation as outputs.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: gpudirect
spec:
  rules:
    - name: infiniband
      vars:
        has-infiniband: "true"
      matchFeatures:
        - feature: pci.device
          matchExpressions:
            vendor: {op: In, value: ["15b3"]}
            class: {op: In, value: ["0207"]}
    - name: rdma
      labels:
        example.com/gpudirect-rdma: "true"
      annotations:
        example.com/gpudirect-module: nvidia_peermem
      extendedResources:
        example.com/numa-nodes: "@memory.numa.node_count"
      matchFeatures:
        - feature: rule.matched
          matchExpressions:
            has-infiniband: {op: IsTrue}
        - feature: kernel.loadedmodule
          matchExpressions:
            nvidia_peermem: {op: Exists}

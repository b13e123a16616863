# Keeps new pods off a node on which a GPU has fallen off the bus. Needs enableTaints: true.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: taint-lost-gpu
spec:
  rules:
    - name: lost
      taints:
        - {key: example.com/gpu-lost, value: "true", effect: NoSchedule}
      matchFeatures:
        - feature: gpu.lost
          matchExpressions:
            index: {op: Exists}

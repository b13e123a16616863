# Keeps new pods off a node while any health check fails on it. Needs enableTaints: true.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: taint-on-fault
spec:
  rules:
    - name: fault
      taints:
        - {key: example.com/hardware-fault, value: "true", effect: NoSchedule}
      matchFeatures:
        - feature: health.fault
          matchExpressions:
            level: {op: In, value: [fail]}

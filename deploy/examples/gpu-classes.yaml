# Sorts GPU nodes by what their cards can do, so that pods need not list product names.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: gpu-classes
spec:
  rules:
    - name: training
      labels:
        example.com/gpu-class: training
      matchFeatures:
        - feature: gpu.device
          matchExpressions:
            memory_mib: {op: Ge, value: ["40000"]}
            nvlink_count: {op: Gt, value: ["0"]}
            ecc_enabled: {op: IsTrue}
    - name: recent-driver
      labels:
        example.com/cuda-12.8: "true"
      matchFeatures:
        - feature: gpu.driver
          matchExpressions:
            cuda_version: {op: Ge, value: ["12.8"], type: version}
    - name: firmware
      labelsTemplate: |
        {{ range .gpu.device }}example.com/vbios-{{ .vbios }}=true
        {{ end }}
      matchFeatures:
        - feature: gpu.device
          matchExpressions:
            vbios: {op: Exists}

# Twenty rules of the kinds that clusters have. The benchmark changes the last one's value.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: site
spec:
  rules:
    - name: nvidia
      vars: {has-gpu: "true"}
      labels: {example.com/accelerator: nvidia}
      matchFeatures:
        - feature: pci.device
          matchExpressions:
            vendor: {op: In, value: ["10de"]}
            class: {op: In, value: ["0300", "0302"]}
    - name: infiniband
      vars: {has-ib: "true"}
      matchFeatures:
        - feature: pci.device
          matchExpressions:
            vendor: {op: In, value: ["15b3"]}
            class: {op: In, value: ["0207"]}
    - name: gpudirect
      labels: {example.com/gpudirect: "true"}
      matchFeatures:
        - feature: rule.matched
          matchExpressions: {has-gpu: {op: IsTrue}, has-ib: {op: IsTrue}}
    - name: cpu-only
      labels: {example.com/accelerator: none}
      matchFeatures:
        - feature: rule.matched
          matchExpressions: {has-gpu: {op: DoesNotExist}}
    - name: large-gpu
      labels: {example.com/gpu-size: large}
      matchFeatures:
        - feature: gpu.device
          matchExpressions: {memory_mib: {op: Gt, value: ["65536"]}}
    - name: nvlink
      labels: {example.com/nvlink: "true"}
      matchFeatures:
        - feature: gpu.device
          matchExpressions: {nvlink_count: {op: Gt, value: ["0"]}, ecc_enabled: {op: IsTrue}}
    - name: recent-driver
      labels: {example.com/recent-driver: "true"}
      matchFeatures:
        - feature: gpu.driver
          matchExpressions: {major: {op: Gt, value: ["549"]}}
    - name: devices
      labelsTemplate: |
        {{ range .pci.device }}example.com/device-{{ .vendor }}-{{ .device }}=true
        {{ end }}
      matchFeatures:
        - feature: pci.device
          matchExpressions: {vendor: {op: In, value: ["10de", "15b3"]}}
    - name: interfaces
      labelsTemplate: example.com/fast-links={{ len .network.device }}
      matchFeatures:
        - feature: network.device
          matchExpressions: {speed: {op: Gt, value: ["10000"]}, operstate: {op: In, value: [up]}}
    - name: modules
      labelsTemplate: |
        {{ range .kernel.loadedmodule }}example.com/module-{{ .Name }}=true
        {{ end }}
      matchFeatures:
        - feature: kernel.loadedmodule
          matchName: {op: InRegexp, value: ["^(nvidia_peermem|mlx5_ib)$"]}
    - name: vfio
      labels: {example.com/vfio-capable: "true"}
      matchFeatures:
        - feature: kernel.config
          matchExpressions: {VFIO_PCI: {op: In, value: ["y", "m"]}}
    - name: numa
      labels: {example.com/numa-nodes: "@memory.numa.node_count"}
      matchFeatures:
        - feature: kernel.config
          matchExpressions: {NUMA: {op: In, value: ["y"]}}
        - feature: memory.numa
          matchExpressions: {is_numa: {op: IsTrue}}
    - name: new-kernel
      labels: {example.com/new-kernel: "true"}
      matchFeatures:
        - feature: kernel.version
          matchExpressions: {major: {op: Gt, value: ["5"]}, minor: {op: GtLt, value: ["5", "99"]}}
    - name: vendor-kernel
      labels: {example.com/vendor-kernel: "true"}
      matchFeatures:
        - feature: kernel.version
          matchExpressions: {full: {op: InRegexp, value: ["-nvidia$"]}}
    - name: supported-os
      labels: {example.com/supported-os: "true"}
      matchFeatures:
        - feature: system.osrelease
          matchExpressions: {ID: {op: In, value: [ubuntu, rhel]}}
    - name: matrix
      labels: {example.com/matrix-math: "true"}
      matchAny:
        - matchFeatures: [{feature: cpu.cpuid, matchExpressions: {AMXBF16: {op: Exists}}}]
        - matchFeatures: [{feature: cpu.cpuid, matchExpressions: {SVE2: {op: Exists}}}]
    - name: sriov
      labels: {example.com/sriov: "true"}
      matchFeatures:
        - feature: network.device
          matchExpressions: {sriov_totalvfs: {op: Gt, value: ["0"]}}
    - name: scratch
      labels: {example.com/scratch: nvme}
      matchFeatures:
        - feature: storage.block
          matchExpressions: {name: {op: InRegexp, value: ["^nvme"]}, rotational: {op: In, value: ["0"]}}
    - name: canary
      labels: {example.com/canary: "true"}
      matchFeatures:
        - feature: system.name
          matchExpressions: {nodename: {op: InRegexp, value: ["7$"]}}
    - name: release
      labels: {example.com/release: "0"}
      matchFeatures:
        - feature: kernel.version
          matchExpressions: {major: {op: Exists}}

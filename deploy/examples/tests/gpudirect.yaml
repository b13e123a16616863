rules: [../gpudirect.yaml]
tests:
  - name: InfiniBand with nvidia_peermem can use GPUDirect RDMA
    fake: h100
    labels: {example.com/gpudirect-rdma: "true"}
    annotations: {example.com/gpudirect-module: nvidia_peermem}
    extendedResources: {example.com/numa-nodes: "2"}
  - name: RoCE adapters are no InfiniBand
    fake: mi300x
    absent: [example.com/gpudirect-rdma, example.com/gpudirect-module, example.com/numa-nodes]

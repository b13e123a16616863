# Run these with `nodefacts test deploy/examples/tests`.
rules: [../gpu-classes.yaml]
tests:
  - name: an H100 is for training
    fake: h100
    labels:
      example.com/gpu-class: training
      example.com/cuda-12.8: "true"
      example.com/vbios-96.00.74.00.01: "true"
  - name: a T4 is too small for training
    fake: t4
    absent: [example.com/gpu-class]
  - name: a node with no GPU gets nothing
    fake: cpu
    absent: [example.com/gpu-class, example.com/cuda-12.8]

about: Eight H100 with bad memory in one, an NVLink down in another, and a narrow PCIe link
like: h100-rdma
kernel_log:
  - "NVRM: Xid (PCI:0000:12:00): 13, pid=4242, name=python, Graphics Exception"
gpu_faults:
  1: {remapped_rows: {failure: true}}
  5: {nvlinks: 17}
files:
  sys/bus/pci/devices/0000:1e:00.0/current_link_width: "8"

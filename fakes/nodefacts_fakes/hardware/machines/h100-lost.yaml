about: Eight H100, of which one has fallen off the bus
like: h100-rdma
kernel_log:
  - "NVRM: Xid (PCI:0000:13:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."
  - "NVRM: GPU 0000:13:00.0: GPU has fallen off the bus."
gpu_faults:
  3: {errors: {nvmlDeviceGetHandleByIndex: GPU_IS_LOST}}

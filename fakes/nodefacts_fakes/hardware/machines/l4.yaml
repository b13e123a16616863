like: t4
about: One L4
driver: {version: 570.86.15, cuda: 12080}
pci:
  - count: 1
    class: "030200"
    vendor: 10de
    device: "27b8"
    driver: nvidia
    gpu:
      name: NVIDIA L4
      memory_bytes: 24152899584
      compute_capability: [8, 9]
      vbios: 95.04.29.00.07
      ecc: true
      nvlinks: 0
  - {class: "020000", vendor: "8086", device: "1572", driver: i40e, interface: eth, speed: 10000}

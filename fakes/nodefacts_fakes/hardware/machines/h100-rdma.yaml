about: The h100 with its InfiniBand ports, and with all that the health checks read
like: h100
pci:
  - count: 8
    class: "030200"
    vendor: 10de
    device: "2330"
    driver: nvidia
    lanes: 16
    switched: true
    gpu:
      name: NVIDIA H100 80GB HBM3
      memory_bytes: 85520809984
      compute_capability: [9, 0]
      vbios: 96.00.74.00.01
      ecc: true
      nvlinks: 18
      mig: {current: 0}
      recovery_action: 0
      remapped_rows: {}
      ecc_uncorrected: 0
      sram_threshold_exceeded: false
      throttle_reasons: 1
      nvlink_errors: {}
      pcie: {width: 16, max_width: 16, max_generation: 5, replays: 0}
  - {count: 4, class: "068000", vendor: 10de, device: "22a3", driver: nvidia-nvswitch}
  - {count: 8, class: "020700", vendor: 15b3, device: "1021", driver: mlx5_core, interface: ib,
     speed: 400000, virtual_functions: 16, link_layer: InfiniBand, lanes: 16, switched: true}
  - {class: "020000", vendor: "8086", device: "1572", driver: i40e, interface: eth, speed: 10000}
  - {class: "030000", vendor: 1a03, device: "2000", driver: ast}

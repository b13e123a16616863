about: The gb200 with its four InfiniBand ports
like: gb200
pci:
  - count: 4
    class: "030200"
    vendor: 10de
    device: "2941"
    driver: nvidia
    gpu:
      name: NVIDIA GB200
      memory_bytes: 198674743296
      compute_capability: [10, 0]
      vbios: 97.00.82.00.0F
      ecc: true
      nvlinks: 18
      mig: {current: 0}
      fabric: {cluster_uuid: 7b968a6d-c8aa-45e1-9e07-e1e51be99c31, clique_id: 1}
  - {count: 4, class: "020700", vendor: 15b3, device: "1021", driver: mlx5_core, interface: ib,
     speed: 400000, virtual_functions: 16, link_layer: InfiniBand, lanes: 16}
  - {class: "020000", vendor: "8086", device: "1572", driver: i40e, interface: eth, speed: 10000}

about: Four GB200 on arm64, in a multi-node NVLink clique
product: GB200 NVL
kernel: 6.8.0-1021-nvidia-64k
os: {ID: ubuntu, VERSION_ID: "24.04"}
cpuinfo:
  CPU implementer: "0x41"
  CPU architecture: 8
  CPU part: "0xd4f"
  Features: fp asimd aes pmull sha1 sha2 crc32 atomics sve sve2 i8mm bf16
sockets: 2
cores: 72
threads_per_core: 1
memory_gib: 960
modules: [overlay, nvidia, nvidia_uvm, nvidia_peermem, mlx5_core, ib_core, ib_uverbs, rdma_ucm]
driver: {version: 580.95.05, cuda: 13000}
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
     speed: 400000, virtual_functions: 16}
  - {class: "020000", vendor: "8086", device: "1572", driver: i40e, interface: eth, speed: 10000}

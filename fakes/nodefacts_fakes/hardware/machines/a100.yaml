about: Four A100 40GB, with MIG off
product: HGX A100 4-GPU
kernel: 5.15.0-122-generic
os: {ID: ubuntu, VERSION_ID: "22.04"}
cpuinfo:
  vendor_id: AuthenticAMD
  cpu family: 23
  model: 49
  flags: fpu mmx sse sse2 ht nx lm pni ssse3 fma sse4_1 sse4_2 popcnt aes xsave avx f16c avx2 bmi1 bmi2 adx
    sse4a sha_ni
sockets: 2
cores: 32
threads_per_core: 2
memory_gib: 512
modules: [overlay, nvidia, nvidia_uvm, nvidia_peermem, mlx5_core, ib_core, ib_uverbs, rdma_ucm]
driver: {version: 550.54.15, cuda: 12040}
pci:
  - count: 4
    class: "030200"
    vendor: 10de
    device: "20b0"
    driver: nvidia
    gpu:
      name: NVIDIA A100-SXM4-40GB
      memory_bytes: 42949672960
      compute_capability: [8, 0]
      vbios: 92.00.45.00.03
      ecc: true
      nvlinks: 12
      mig: {current: 0}
  - {count: 2, class: "020700", vendor: 15b3, device: "101b", driver: mlx5_core, interface: ib,
     speed: 200000, virtual_functions: 16}
  - {class: "020000", vendor: "8086", device: "1572", driver: i40e, interface: eth, speed: 10000}

about: Eight H100 80GB with NVSwitch and eight InfiniBand rails
product: DGXH100
kernel: 5.15.0-122-generic
os: {ID: ubuntu, VERSION_ID: "22.04"}
cpuinfo:
  vendor_id: GenuineIntel
  cpu family: 6
  model: 143
  flags: fpu mmx sse sse2 ht nx lm pni ssse3 fma sse4_1 sse4_2 popcnt aes xsave avx f16c avx2 bmi1 bmi2 adx
    avx512f avx512dq avx512cd avx512bw avx512vl avx512_vnni amx_bf16 amx_tile amx_int8
sockets: 2
cores: 56
threads_per_core: 2
memory_gib: 2048
modules: [overlay, nvidia, nvidia_uvm, nvidia_peermem, mlx5_core, ib_core, ib_uverbs, rdma_ucm]
driver: {version: 570.86.15, cuda: 12080}
pci:
  - count: 8
    class: "030200"
    vendor: 10de
    device: "2330"
    driver: nvidia
    gpu:
      name: NVIDIA H100 80GB HBM3
      memory_bytes: 85520809984
      compute_capability: [9, 0]
      vbios: 96.00.74.00.01
      ecc: true
      nvlinks: 18
      mig: {current: 0}
  - {count: 4, class: "068000", vendor: 10de, device: "22a3", driver: nvidia-nvswitch}
  - {count: 8, class: "020700", vendor: 15b3, device: "1021", driver: mlx5_core, interface: ib,
     speed: 400000, virtual_functions: 16}
  - {class: "020000", vendor: "8086", device: "1572", driver: i40e, interface: eth, speed: 10000}
  - {class: "030000", vendor: 1a03, device: "2000", driver: ast}

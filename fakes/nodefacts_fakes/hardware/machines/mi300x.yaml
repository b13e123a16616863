about: Eight AMD MI300X in one XGMI hive, each beside a RoCE adapter
like: h100
product: AS -8125GS-TNMR2
kernel: 6.8.0-51-generic
cpuinfo:
  vendor_id: AuthenticAMD
  cpu family: 25
  model: 17
  flags: fpu mmx sse sse2 ht nx lm pni ssse3 fma sse4_1 sse4_2 popcnt aes xsave avx f16c avx2 bmi1 bmi2 adx
    avx512f avx512dq avx512cd avx512bw avx512vl
cores: 96
modules: [overlay, amdgpu, mlx5_core, ib_core, ib_uverbs, rdma_ucm]
driver: null
resources: {amd.com/gpu: "8"}
pci:
  - count: 8
    class: "120000"
    vendor: "1002"
    device: 74a1
    driver: amdgpu
    lanes: 16
    switched: true
    kfd: {simd_count: 1216, simd_per_cu: 4, gfx_target_version: 90402, hive_id: 7001}
    files:
      product_name: AMD Instinct MI300X OAM
      vbios_version: 113-M3000100-102
      mem_info_vram_total: "206141652992"
      current_compute_partition: SPX
      current_memory_partition: NPS1
      available_compute_partition: SPX, DPX, QPX, CPX
      available_memory_partition: NPS1, NPS4
      ras/aca_umc: "ue: 0\nce: 0\nde: 0"
  - {count: 8, class: "020000", vendor: 15b3, device: "1021", driver: mlx5_core, interface: roce,
     speed: 400000, link_layer: Ethernet, lanes: 16, switched: true}
  - {class: "020000", vendor: "8086", device: "1572", driver: i40e, interface: eth, speed: 10000}
files:
  sys/module/amdgpu/version: 6.10.5
  sys/module/amdgpu/srcversion: 0F3A9C1D52B7E8640A1B2C3

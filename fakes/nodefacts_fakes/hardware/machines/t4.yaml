about: One Tesla T4
product: Inference Server 1U
kernel: 5.15.0-122-generic
os: {ID: ubuntu, VERSION_ID: "22.04"}
cpuinfo:
  vendor_id: GenuineIntel
  cpu family: 6
  model: 85
  flags: fpu mmx sse sse2 ht nx lm pni ssse3 fma sse4_1 sse4_2 popcnt aes xsave avx f16c avx2 bmi1 bmi2 adx
    avx512f avx512dq avx512cd avx512bw avx512vl avx512_vnni
sockets: 1
cores: 8
threads_per_core: 2
memory_gib: 64
modules: [overlay, nvidia, nvidia_uvm]
driver: {version: 535.183.01, cuda: 12020}
pci:
  - count: 1
    class: "030200"
    vendor: 10de
    device: "1eb8"
    driver: nvidia
    gpu:
      name: Tesla T4
      memory_bytes: 16106127360
      compute_capability: [7, 5]
      vbios: 90.04.96.00.01
      ecc: true
      nvlinks: 0
  - {class: "020000", vendor: "8086", device: "1572", driver: i40e, interface: eth, speed: 10000}

about: Two L4 and one T4 in one machine
product: Workstation 4U
kernel: 6.8.0-51-generic
os: {ID: ubuntu, VERSION_ID: "24.04"}
cpuinfo:
  vendor_id: AuthenticAMD
  cpu family: 23
  model: 49
  flags: fpu mmx sse sse2 ht nx lm pni ssse3 fma sse4_1 sse4_2 popcnt aes xsave avx f16c avx2 bmi1 bmi2 adx
    sse4a sha_ni
sockets: 1
cores: 16
threads_per_core: 2
memory_gib: 128
modules: [overlay, nvidia, nvidia_uvm]
driver: {version: 550.54.15, cuda: 12040}
pci:
  - count: 2
    class: "030200"
    vendor: 10de
    device: "27b8"
    driver: nvidia
    gpu:
      name: NVIDIA L4
      memory_bytes: 24152899584
      compute_capability: [8, 9]
      vbios: 95.04.29.00.06
      ecc: true
      nvlinks: 0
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

about: No GPU
product: General Server 1U
kernel: 6.8.0-51-generic
os: {ID: ubuntu, VERSION_ID: "24.04"}
cpuinfo:
  vendor_id: GenuineIntel
  cpu family: 6
  model: 143
  flags: fpu mmx sse sse2 ht nx lm pni ssse3 fma sse4_1 sse4_2 popcnt aes xsave avx f16c avx2 bmi1 bmi2 adx
    avx512f avx512dq avx512cd avx512bw avx512vl avx512_vnni amx_bf16 amx_tile amx_int8
sockets: 2
cores: 16
threads_per_core: 2
memory_gib: 256
modules: [overlay]
pci:
  - {class: "020000", vendor: "8086", device: "1572", driver: i40e, interface: eth, speed: 10000}
  - {class: "030000", vendor: 1a03, device: "2000", driver: ast}

about: Two A10 whose driver is not installed yet
product: Inference Server 2U
kernel: 5.14.0-427.13.1.el9_4.x86_64
os: {ID: rhel, VERSION_ID: "9.4"}
cpuinfo:
  vendor_id: GenuineIntel
  cpu family: 6
  model: 85
  flags: fpu mmx sse sse2 ht nx lm pni ssse3 fma sse4_1 sse4_2 popcnt aes xsave avx f16c avx2 bmi1 bmi2 adx
    avx512f avx512dq avx512cd avx512bw avx512vl avx512_vnni
sockets: 2
cores: 16
threads_per_core: 2
memory_gib: 256
modules: [overlay]
pci:
  - {count: 2, class: "030200", vendor: 10de, device: "2236"}
  - {class: "020000", vendor: "8086", device: "1572", driver: i40e, interface: eth, speed: 10000}

about: Two A100 40GB, each split into two 3g.20gb MIG devices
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
modules: [overlay, nvidia, nvidia_uvm]
driver: {version: 550.54.15, cuda: 12040}
pci:
  - count: 2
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
      mig:
        current: 1
        pending: 1
        devices:
          - index: 0
            gi_id: 1
            gi_profile: {index: 2, id: 9}
            ci_profile: {index: 2, id: 2}
            attributes: &3g
              {multiprocessorCount: 42, sharedCopyEngineCount: 3, sharedDecoderCount: 2,
               gpuInstanceSliceCount: 3, computeInstanceSliceCount: 3, memorySizeMB: 19968}
          - index: 1
            gi_id: 2
            gi_profile: {index: 2, id: 9}
            ci_profile: {index: 2, id: 2}
            attributes: *3g
  - {class: "020000", vendor: "8086", device: "1572", driver: i40e, interface: eth, speed: 10000}

about: Eight Intel Gaudi 2
like: h100
product: HLS-Gaudi2
memory_gib: 1024
modules: [overlay, habanalabs]
driver: null
resources: {habana.ai/gaudi: "8"}
pci:
  - {count: 8, class: "120000", vendor: 1da3, device: "1020", driver: habanalabs, lanes: 16,
     files: {revision: "0x01"}}
  - {class: "020000", vendor: "8086", device: "1572", driver: i40e, interface: eth, speed: 10000}
files:
  sys/devices/virtual/dmi/id/sys_vendor: Habana Labs
  sys/module/habanalabs/version: 1.19.1-6f47ddd
  sys/class/accel/accel0/device/device_type: GAUDI2
  sys/class/accel/accel0/device/fw_os_ver: Zephyr 2.7.2-hl-gaudi2-1.19.1-fw-57.2.2-sec-9

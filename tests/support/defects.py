"""The defects with which a GB200 tray may arrive, planted in its files."""

import shutil

from nodefacts.inputs.reading import read_machine
from nodefacts_core.facts.catalog import FEATURES
from nodefacts_core.facts.model import ABSENT, Facts
from nodefacts_core.facts.settings import Settings

PCI, ADAPTERS = "sys/bus/pci/devices", "sys/class/infiniband"
OTHER_DOMAIN = "11111111-c8aa-45e1-9e07-e1e51be99c31"
DOMAIN = "7b968a6d-c8aa-45e1-9e07-e1e51be99c31"


def of_gpus(*indexes, **answers):
    def plant(machine):
        with machine.nvml() as nvml:
            for index in indexes or range(len(nvml["devices"])):
                nvml["devices"][index].update(answers)

    return plant


def in_clique(*indexes, domain=DOMAIN, number=1):
    return of_gpus(*indexes, fabric={"cluster_uuid": domain, "clique_id": number})


def with_files(files):
    def plant(machine):
        for path, text in files.items():
            machine.write(path, f"{text}\n")

    return plant


def without(*paths):
    def plant(machine):
        for path in paths:
            shutil.rmtree(machine.root / path)

    return plant


def both(*plants):
    return lambda machine: [plant(machine) for plant in plants]


def unlisted_gpu(machine):
    with machine.nvml() as nvml:
        del nvml["devices"][2]


def another_model(*indexes):
    ids = {f"{PCI}/0000:{0x10 + index:x}:00.0/device": "0x31c2" for index in indexes}
    answers = {"name": "NVIDIA GB300", "memory_bytes": 284208 << 20, "vbios": "97.10.4A.00.1F"}
    return both(with_files(ids), of_gpus(*indexes, **answers))


_PORT = f"{ADAPTERS}/mlx5_2/ports/1"
# Every tray has these, which the shipped fake leaves out.
complete = with_files(
    {"sys/devices/virtual/dmi/id/bios_version": "2.10", "sys/block/loop0/queue/rotational": 0}
)
dead_port = with_files({f"{_PORT}/state": "1: DOWN", f"{_PORT}/phys_state": "2: Polling"})
three_gpus = both(unlisted_gpu, without(f"{PCI}/0000:12:00.0"))

# Each has what plants it, the trait, its level, and the words that name it.
DEFECTS = {
    "odd-vbios": (
        of_gpus(2, vbios="97.00.70.00.01"),
        "VBIOS",
        "warn",
        "97.00.70.00.01 on GPU 2 at 0000:12:00.0",
    ),
    "odd-nic-firmware": (
        with_files({f"{ADAPTERS}/mlx5_1/fw_ver": "28.39.1002"}),
        "NIC firmware",
        "warn",
        "28.39.1002 on mlx5_1 at 0000:15:00.0",
    ),
    "three-gpus": (three_gpus, "GPUs", "fail", "3 (the GPU at 0000:12:00.0 is missing)"),
    "a-gpu-that-nvml-lacks": (
        unlisted_gpu,
        "GPUs",
        "fail",
        "3 (the GPU at 0000:12:00.0 is lost to its driver)",
    ),
    "sixteen-nvlinks": (
        of_gpus(1, nvlinks=16),
        "NVLinks of a GPU",
        "fail",
        "16 on GPU 1 at 0000:11:00.0",
    ),
    "sixteen-nvlinks-on-all": (
        of_gpus(nvlinks=16),
        "NVLinks of a GPU",
        "fail",
        "16 on GPU 0, GPU 1, GPU 2, GPU 3",
    ),
    "dead-port": (
        dead_port,
        "active RDMA ports",
        "fail",
        "3 (mlx5_2 port 1 at 0000:16:00.0 is down)",
    ),
    "missing-adapter": (
        without(f"{ADAPTERS}/mlx5_3", f"{PCI}/0000:17:00.0", "sys/class/net/ib3"),
        "active RDMA ports",
        "fail",
        "3 (mlx5_3",
    ),
    "slow-port": (
        with_files({f"{_PORT}/rate": "200 Gb/sec (2X NDR)"}),
        "RDMA rate",
        "fail",
        "200 Gb/s on mlx5_2 port 1 at 0000:16:00.0",
    ),
    "ecc-off": (of_gpus(3, ecc=False), "ECC", "warn", "off on GPU 3 at 0000:13:00.0"),
    "no-nvme": (without("sys/block/nvme0n1"), "NVMe disks", "warn", "0"),
    "less-gpu-memory": (
        of_gpus(0, memory_bytes=165787 << 20),
        "GPU memory",
        "warn",
        "165787 MiB on GPU 0 at 0000:10:00.0",
    ),
    "a-little-less-gpu-memory": (
        of_gpus(0, memory_bytes=188959 << 20),
        "GPU memory",
        "warn",
        "188959 MiB on GPU 0",
    ),
    "another-model": (
        another_model(0, 1, 2, 3),
        "GPU model",
        "warn",
        "NVIDIA GB300 on GPU 0, GPU 1, GPU 2, GPU 3",
    ),
    "one-card-of-another-model": (
        another_model(1),
        "GPU model",
        "warn",
        "NVIDIA GB300 on GPU 1 at 0000:11:00.0",
    ),
    "another-partition": (in_clique(number=2), "NVLink clique", "warn", f"{DOMAIN}.2"),
    "another-domain": (
        in_clique(domain=OTHER_DOMAIN),
        "NVLink clique",
        "warn",
        f"{OTHER_DOMAIN}.1",
    ),
    "one-gpu-in-another-clique": (
        in_clique(3, number=2),
        "NVLink clique",
        "warn",
        f"{DOMAIN}.2 on GPU 3",
    ),
    "no-clique": (of_gpus(fabric=None), "NVLink clique", "warn", "none"),
    "a-port-in-ethernet-mode": (
        with_files({f"{_PORT}/link_layer": "Ethernet"}),
        "RDMA link layer",
        "warn",
        "Ethernet on mlx5_2 port 1",
    ),
    "no-block-device": (without("sys/block/nvme0n1", "sys/block/loop0"), "NVMe disks", "warn", "0"),
    "old-bios": (
        with_files({"sys/devices/virtual/dmi/id/bios_version": "2.1"}),
        "BIOS",
        "warn",
        "2.1",
    ),
    "a-dimm-less": (
        with_files({"proc/meminfo": "MemTotal: 866880000 kB"}),
        "memory",
        "warn",
        "827 GiB",
    ),
}


def tray(box, name, *plants, machine="gb200-rdma"):
    made = box(machine, name)
    both(complete, *plants)(made)
    return made


def as_reported(machine):
    """What the machine's agent would send."""
    hardware = {"root": machine.root, "gpus": machine.root / "gpus.yaml"}
    read = read_machine(machine.name, Settings(), (), fake=None, driver_root=(), **hardware)
    return Facts(dict.fromkeys(FEATURES, ABSENT) | read.facts)

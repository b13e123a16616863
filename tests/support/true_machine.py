"""A small machine on disk that knows what is really wrong with it."""

import shutil
import uuid
from dataclasses import dataclass

import msgspec

from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.hardware.folders import log_to_kernel, reboot, wrap_kernel_log
from nodefacts_fakes.hardware.sysfs import build
from tests.support.health import PCI, xid
from tests.support.machines import pci_device, write

SPARE_PORT = "mlx5_2"
_SXID = "nvidia-nvswitch0: SXid (PCI:0000:14:00.0): 22003, Fatal, Link 3"
_RESET = {"recovery_action": 0, "ecc_uncorrected": 0, "nvlinks": 18}


@dataclass
class Defect:
    kind: str
    # A GPU's address, or an adapter's name.
    device: str
    # The seconds for which it must be in view before it has to count.
    wait: float = 0
    # The line of the kernel log that tells of it, by the machine's own count.
    line: int | None = None
    # An Xid for which the driver asks for nothing may fall to a warning from this time on.
    may_fade_at: float = float("inf")
    first_in_view: float | None = None
    was_seen: bool = False

    @property
    def label(self):
        return "rdma-health" if self.kind.startswith("port") else "gpu-health"


class TrueMachine:
    """It has three GPUs and three ports, of which the last has no cable."""

    def __init__(self, root, rng, reports_action):
        self.root, self.rng, self.reports_action = root, rng, reports_action
        self.defects, self.was_ever_broken, self.lines, self.wrapped_at = [], False, 0, 0
        self.now = self.booted_at = 0
        self._build(3)
        self.booted_at = -90_000

    def _build(self, gpus):
        whole = description("h100-rdma")
        gpu, switch, adapter, *_ = whole.pci
        counts = ((gpu, gpus), (switch, 1), (adapter, 3))
        cards = [msgspec.structs.replace(c, count=n, switched=False) for c, n in counts]
        self.product = f"size-{gpus}-of-{self.now}"
        # Only a guest has an NVSwitch with so few GPUs.
        files = {"sys/devices/virtual/dmi/id/sys_vendor": "QEMU"}
        machine = msgspec.structs.replace(whole, pci=cards, product=self.product, files=files)
        tree, reading = build(machine, str(self.rng.random()))
        shutil.rmtree(self.root, ignore_errors=True)
        tree.write_to(self.root)
        self.driver = msgspec.to_builtins(reading)
        self.gpus = {one["pci_bus_id"][4:].lower(): one for one in self.driver.pop("devices")}
        self.drivers = dict.fromkeys(self.gpus, "nvidia")
        self.is_driver_up, self.links_train_until = True, 0
        self.set_port(SPARE_PORT, False)
        log_to_kernel(self.root, "Linux version 6.8.0")

    def nvml(self):
        if not self.is_driver_up:
            return None
        devices = [dict(gpu) for at, gpu in self.gpus.items() if self.drivers.get(at) == "nvidia"]
        for gpu in devices:
            if not self.reports_action:
                del gpu["recovery_action"]
            if self.now < self.links_train_until:
                gpu["nvlinks"] = 2
        return self.driver | {"devices": devices}

    def pass_time(self, seconds):
        self.now += seconds
        write(self.root, {"proc/uptime": f"{self.now - self.booted_at}.00 1.00\n"})

    def log(self, message):
        log_to_kernel(self.root, message, seconds=self.now - self.booted_at + 0.5)
        self.lines += 1
        return self.lines

    def wrap_log(self):
        wrap_kernel_log(self.root)
        self.wrapped_at = self.lines

    def set_port(self, adapter, is_up):
        state = "4: ACTIVE" if is_up else "1: DOWN"
        write(self.root, {f"sys/class/infiniband/{adapter}/ports/1/state": f"{state}\n"})

    def bind(self, address, driver):
        link = self.root / PCI / address / "driver"
        link.unlink(missing_ok=True)
        if driver:
            link.symlink_to(f"../../drivers/{driver}")
        self.drivers[address] = driver

    def add_virtual_function(self):
        write(self.root, pci_device("0000:10:00.4", "0x030200", device="0x2330"))

    def remove_virtual_function(self):
        shutil.rmtree(self.root / PCI / "0000:10:00.4")

    def working_gpus(self):
        broken = {one.device for one in self.defects if one.kind in ("gone", "off the bus")}
        return [at for at in self.gpus if self.drivers.get(at) == "nvidia" and at not in broken]

    def break_something(self):
        kinds = ["port down", "sxid"]
        if self.is_driver_up and len(self.working_gpus()) > 1:
            kinds += ["bad rows", "ecc", "asked xid", "lone xid", "off the bus", "gone", "link"]
        kind = self.rng.choice(kinds)
        self.was_ever_broken = True
        if kind == "port down":
            adapter = self.rng.choice(["mlx5_0", "mlx5_1"])
            self.set_port(adapter, False)
            self.defects.append(Defect(kind, adapter, wait=850))
        elif kind == "sxid":
            self.defects.append(Defect(kind, "", line=self.log(_SXID)))
        else:
            self.defects.append(self._break_gpu(kind, self.rng.choice(self.working_gpus())))
        return kind

    def _break_gpu(self, kind, address):
        gpu, slot, defect = self.gpus[address], address.removesuffix(".0"), Defect(kind, address)
        match kind:
            case "bad rows":
                gpu["remapped_rows"] = {"failure": True}
            case "ecc":
                gpu["ecc_uncorrected"] = 1
            case "link":
                gpu["nvlinks"], defect.wait = 17, 1300
            case "asked xid":
                gpu["recovery_action"], defect.line = 1, self.log(xid(119, slot=slot))
                if self.reports_action:
                    self.log(xid(154, "GPU recovery action changed from 0x0 to 0x1", slot))
            case "lone xid":
                defect.line = self.log(xid(48, slot=slot))
                if self.reports_action:
                    defect.may_fade_at = self.now + 1799
            case "off the bus":
                gpu["errors"] = {"nvmlDeviceGetHandleByIndex": "GPU_IS_LOST"}
                defect.line = self.log(xid(79, slot=slot))
            case "gone":
                (self.root / PCI / address).rename(self.root / f"unplugged-{address}")
                del self.drivers[address]
        return defect

    def _mend(self, kinds, device=None):
        self.defects = [
            one for one in self.defects if one.kind not in kinds or device not in (None, one.device)
        ]

    def reset(self, address):
        """It leaves no line in the log, so it shows only if the driver had asked for it."""
        gpu = self.gpus[address]
        if gpu["recovery_action"] and self.reports_action:
            gpu.update(_RESET)
            self._mend(("ecc", "link", "asked xid", "lone xid"), address)
            self.links_train_until = self.now + self.rng.choice([0, 30])

    def mend_ports(self):
        for adapter in ("mlx5_0", "mlx5_1"):
            self.set_port(adapter, True)
        self._mend(("port down",))

    def unload_driver(self):
        self.is_driver_up = False
        for address, driver in self.drivers.items():
            if driver == "nvidia":
                self.bind(address, "")

    def load_driver(self):
        """Returns the line that says so."""
        for address, driver in self.drivers.items():
            if not driver:
                self.bind(address, "nvidia")
                self.gpus[address].update(_RESET)
                self._mend(("ecc", "link", "asked xid", "lone xid"), address)
        self.is_driver_up, self.links_train_until = True, self.now + self.rng.choice([0, 200])
        return self.log("NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  570.86.15")

    def reboot(self, replaces_cards):
        """The driver is not up afterwards."""
        for address, gpu in self.gpus.items():
            if replaces_cards and address not in self.drivers:
                (self.root / f"unplugged-{address}").rename(self.root / PCI / address)
                self.drivers[address] = ""
            if replaces_cards and (gpu["remapped_rows"] or self.rng.random() < 0.3):
                gpu.update(remapped_rows={}, uuid=f"GPU-{uuid.UUID(int=self.rng.getrandbits(128))}")
            gpu.pop("errors", None)
            gpu.update(_RESET)
            if address in self.drivers:
                self.bind(address, "")
        self._mend(("ecc", "link", "asked xid", "lone xid", "off the bus", "sxid"))
        if replaces_cards:
            self._mend(("bad rows", "gone"))
        self._boot()

    def resize(self):
        self._build(2 if len(self.gpus) == 3 else 3)
        self.defects = []
        self._boot()

    def _boot(self):
        reboot(self.root)
        self.unload_driver()
        self.booted_at, self.wrapped_at = self.now - 40, self.lines
        self.pass_time(0)

"""Fake machines as folders."""

from contextlib import contextmanager

import yaml

from nodefacts_fakes.hardware.folders import write_machine

NFD_FOLDER = "etc/kubernetes/node-feature-discovery"


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, since an agent may be reading.
        draft = path.with_name(f".{path.name}")
        draft.write_bytes(content if isinstance(content, bytes) else content.encode())
        draft.replace(path)
    return root


def pci_device(address, pci_class, vendor="0x10de", device="0x20b0"):
    ids = {"class": pci_class, "vendor": vendor, "device": device}
    ids |= {"subsystem_vendor": vendor, "subsystem_device": "0x0000"}
    return {f"sys/bus/pci/devices/{address}/{name}": f"{text}\n" for name, text in ids.items()}


class Box:
    def __init__(self, root, machine, name):
        self.root, self.name = root, name
        self.flags = write_machine(root, machine, name)

    def write(self, path, content):
        write(self.root, {path: content})

    def feature_file(self, content, name="site"):
        self.write(f"{NFD_FOLDER}/features.d/{name}", content)
        return self.root / NFD_FOLDER / "features.d" / name

    @contextmanager
    def nvml(self):
        """Edit what NVML answers."""
        document = yaml.safe_load((self.root / "gpus.yaml").read_text())
        yield document["nvml"]
        self.write("gpus.yaml", yaml.safe_dump(document))

    def remove_gpus(self):
        """Take the cards out, from PCI and then from NVML. Returns its undoing."""
        described, moved = (self.root / "gpus.yaml").read_text(), {}
        for index, device in enumerate(self.cards()):
            moved[device] = device.rename(self.root / f"unplugged-{index}")
        self.write("gpus.yaml", "nvml: null\n")

        def put_back():
            self.write("gpus.yaml", described)
            for place, device in moved.items():
                device.rename(place)

        return put_back

    def cards(self):
        devices = sorted((self.root / "sys/bus/pci/devices").iterdir())
        return [one for one in devices if (one / "vendor").read_text().strip() == "0x10de"]

    @contextmanager
    def emptied(self, folder):
        """The folder is there and has nothing in it, as a mount point with nothing mounted."""
        place, aside = self.root / folder, self.root.with_name(f"{self.name}-aside")
        place.rename(aside)
        place.mkdir()
        yield
        aside.replace(place)

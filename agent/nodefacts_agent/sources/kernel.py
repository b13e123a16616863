"""The kernel: release, build options, modules, SELinux and KVM."""

import re
import zlib
from collections.abc import Iterator

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Absent, Reader, Unreadable, single, text
from nodefacts_core.base.text import decode
from nodefacts_core.facts.model import Feature
from nodefacts_core.facts.settings import Settings

_MAX_CONFIG_BYTES = 4 * 2**20
_CONFIG_FILES = (
    "proc/config.gz",
    "usr/src/linux-{}/.config",
    "usr/src/linux-rt-{}/.config",
    "usr/src/linux/.config",
    "usr/lib/modules/{}/config",
    "usr/lib/ostree-boot/config-{}",
    "usr/lib/kernel/config-{}",
    "usr/src/linux-headers-{}/.config",
    "lib/modules/{}/build/.config",
    "usr/src/linux-rt-headers-{}/.config",
    "boot/config-{}",
)


def _release(host: Host) -> str:
    if release := host.optional("proc/sys/kernel/osrelease"):
        return release
    raise Unreadable("/proc/sys/kernel/osrelease is missing or empty; check how /proc is mounted")


def read_version(host: Host) -> Feature:
    full = re.sub(r"[^-A-Za-z0-9_.]", "_", _release(host)).strip("-_.")
    version = {"full": full}
    # NFD gives up on 6.6.20+rpt and 5.15.167.4-x, whose numbers are plain to see.
    if numbers := re.match(r"([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+))?", full):
        version.update(zip(("major", "minor", "revision"), numbers.groups(""), strict=True))
    return Feature(attributes=version)


def read_config(host: Host, settings: Settings) -> dict[str, Feature]:
    release = host.optional("proc/sys/kernel/osrelease") or ""
    paths = [path.format(release) for path in _CONFIG_FILES]
    notes = []
    if settings.kconfig_file:
        # NFD's pod sees the host's /boot as /host-boot, and its users write paths that way.
        paths.insert(0, chosen := settings.kconfig_file.lstrip("/").removeprefix("host-"))
        if not host.exists(chosen):
            notes.append(f"sources.kernel.kconfigFile: /{chosen} does not exist on this node")
    failure = ""
    for path in paths:
        try:
            data = host.read_whole(path, _MAX_CONFIG_BYTES)
            if path.endswith(".gz"):
                inflater = zlib.decompressobj(wbits=31)
                data = inflater.decompress(data, _MAX_CONFIG_BYTES)
                if not inflater.eof:
                    raise zlib.error("the file is cut short")
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, zlib.error) as error:
            failure = failure or f"/{path}: {getattr(error, 'strerror', error)}"
            continue
        pairs = re.findall(r"^[ \t]*CONFIG_(\w+)=(.+)$", decode(data), flags=re.MULTILINE)
        options = {name: value.strip().strip('"') for name, value in pairs}
        return {"kernel.config": Feature(attributes=options, notes=tuple(notes))}
    if failure:
        raise Unreadable(f"cannot read {failure}; sources.kernel.kconfigFile can name another file")
    raise Absent(
        "no kernel config was found in /proc/config.gz, /boot or /usr, so there are no "
        "kernel-config labels; sources.kernel.kconfigFile can name one"
    )


def _loaded(host: Host) -> frozenset[str]:
    return frozenset(
        line.split()[0] for line in host.read("proc/modules").split("\n") if line.strip()
    )


def read_enabled_modules(host: Host) -> Feature:
    release = _release(host)
    for folder in ("lib", "usr/lib"):
        if (listing := host.optional(f"{folder}/modules/{release}/modules.builtin")) is not None:
            built_in = re.findall(r"([^/\s]+)\.ko\s*$", listing, flags=re.MULTILINE)
            loaded = _loaded(host) if host.exists("proc/modules") else frozenset()
            return Feature(flags=loaded.union(built_in))
    raise Absent


def read_selinux(host: Host) -> Feature:
    host.names("sys/fs")
    enforcing = (host.optional("sys/fs/selinux/enforce") or "").startswith("1")
    return Feature(attributes={"enabled": text(enforcing)})


def read_kvm(host: Host) -> Feature:
    return Feature(attributes={"enabled": text(host.exists("sys/devices/virtual/misc/kvm"))})


def readers() -> Iterator[Reader]:
    yield single("kernel.version", read_version, fixed_until_reboot=True)
    yield Reader(
        ("kernel.config",),
        read_config,
        mount="proc",
        fixed_until_reboot=True,
        depends_on=lambda settings: settings.kconfig_file,
    )
    yield single("kernel.loadedmodule", lambda host: Feature(flags=_loaded(host)), mount="proc")
    yield single(
        "kernel.enabledmodule",
        read_enabled_modules,
        mount="proc",
        never_vanishes=True,
        subsystems=("module",),
    )
    yield single("kernel.selinux", read_selinux, mount="sys")
    yield single("kernel.kvm", read_kvm, mount="sys", subsystems=("misc",))

"""What the driver's files say without a probe. When any of it changes, NVML is asked."""

from contextlib import suppress

from nodefacts_agent.host.reader import Host

_DRIVER = "proc/driver/nvidia"
_CAPABILITIES = f"{_DRIVER}/capabilities"


def driver_fingerprint(host: Host) -> list[str]:
    """List the driver's version, its GPUs, and each MIG instance."""
    parts = []
    with suppress(OSError):
        parts.append(host.read("sys/module/nvidia/version"))
    with suppress(OSError):
        parts += host.names(f"{_DRIVER}/gpus")
    with suppress(OSError):
        for gpu in host.names(_CAPABILITIES):
            if gpu.startswith("gpu"):
                parts += _instances(host, f"{_CAPABILITIES}/{gpu}/mig")
    return parts


def _instances(host: Host, folder: str) -> list[str]:
    """Each GPU instance is a folder, which holds one for each of its compute instances."""
    return [
        f"{folder}/{instance}/{name}"
        for instance in host.names_if_any(folder)
        for name in host.names_if_any(f"{folder}/{instance}")
    ]

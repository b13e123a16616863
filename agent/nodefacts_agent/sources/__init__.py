"""Every reader of host files. NVML has its own path, since it needs a child process."""

from nodefacts_agent.sources import (
    custom,
    gpu,
    kernel,
    local,
    memory,
    network,
    pci,
    storage,
    system,
    usb,
)
from nodefacts_agent.sources.cpu import read as cpu

READERS = tuple(
    reader
    for source in (cpu, custom, gpu, kernel, local, memory, network, pci, storage, system, usb)
    for reader in source.READERS
)

"""Recordings of real GPUs, and the commands that read them."""

import os
import re
from pathlib import Path

import pytest

from tests.support.common import CASES, cli_json

H100, H200 = CASES / "real/h100", CASES / "real/h200"
ADDRESS = "0000:00:06.0"
# It is the folder pkg/gpu/mocknvml of NVIDIA/k8s-test-infra, after `make` there.
MOCK = Path(os.environ.get("MOCK_NVML_FOLDER", "/nonexistent"))
needs_mock = pytest.mark.skipif(
    not (MOCK / "nvidia-smi").is_file(), reason="MOCK_NVML_FOLDER has no nvidia-smi"
)


def flags_for(*files):
    return [f"--recording={file}" for file in files]


def health_of(*files):
    (node,) = cli_json("health", *flags_for(*files), status=(0, 1))["nodes"]
    return node


def faults_in(*files):
    return {(one["check"], one["level"], one["device"]) for one in health_of(*files)["faults"]}


def query(changes=(), gpus=1):
    """The H200's `nvidia-smi -q` with so many GPUs. The changes are to the last one."""
    head, _, block = (H200 / "q.txt").read_text().partition("GPU 00000000:00:06.0\n")
    text = re.sub(r"(Attached GPUs +: )1", rf"\g<1>{gpus}", head)
    for index in range(gpus):
        own = f"GPU 00000000:00:06.0\n{block}".replace("00:06.0", f"00:{6 + index:02X}.0")
        own = own.replace("-000000000000", f"-{index:012x}")
        for heading, value in dict(changes).items() if index == gpus - 1 else ():
            parent, _, name = heading.rpartition("/")
            below = rf"^ +{parent}\n.*?" if parent else ""
            pattern = rf"({below}^ +{name} +: )[^\n]*"
            own, done = re.subn(pattern, rf"\g<1>{value}", own, count=1, flags=re.M | re.S)
            assert done, heading
        text += own
    return text

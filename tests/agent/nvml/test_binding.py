"""The probe against the real pynvml, which the fake otherwise stands in for."""

import ast
import inspect
import json
import re
import shutil
import subprocess

import pynvml
import pytest

from nodefacts_agent.nvml import probe, probe_health
from nodefacts_fakes.hardware.nvml import Answers
from tests.support.common import N, cli_json, problems_in

SOURCE = inspect.getsource(probe) + inspect.getsource(probe_health)
CALLS = sorted(set(re.findall(r'"(nvml[A-Z]\w+)"', SOURCE)))


def test_the_fake_answers_exactly_the_calls_that_the_probe_makes():
    assert sorted(name for name in vars(Answers) if name.startswith("nvml")) == CALLS


@pytest.mark.parametrize("name", CALLS)
def test_the_binding_takes_the_same_arguments(name):
    # The probe runs against the fake in every other test, so its calls fit the fake's.
    fake = list(inspect.signature(getattr(Answers, name)).parameters)[1:]
    real = inspect.signature(getattr(pynvml, name)).bind(*fake)
    assert name.endswith("V") or list(real.arguments) == fake


def test_the_binding_has_every_constant_and_struct():
    used = {
        node.attr
        for node in ast.walk(ast.parse(SOURCE))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("nvml")
    }
    assert "c_nvmlGpuFabricInfo_t" in used
    assert used - {"nvml"} <= set(dir(pynvml))


@pytest.mark.parametrize(
    ("struct", "fields"),
    [
        ("c_nvmlMemory_t", ["total"]),
        ("nvmlPciInfo_t", ["busId"]),
        ("c_nvmlGpuFabricInfo_t", ["clusterUuid", "cliqueId", "state", "status"]),
        ("c_nvmlGpuFabricInfo_v2_t", ["clusterUuid", "cliqueId", "state", "status"]),
        ("c_nvmlDeviceAttributes", list(probe.MIG_ATTRIBUTES)),
        ("c_nvmlGpuInstanceInfo_t", ["profileId"]),
        ("c_nvmlComputeInstanceInfo_t", ["profileId"]),
        ("c_nvmlGpuInstanceProfileInfo_t", ["id"]),
        ("c_nvmlComputeInstanceProfileInfo_t", ["id"]),
    ],
)
def test_the_structs_have_the_fields(struct, fields):
    assert set(fields) <= {field[0] for field in getattr(pynvml, struct)._fields_}


LIBRARY = """
#include <string.h>
int nvmlInitWithFlags(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nowhere(void);
int neverCalled(void) { return nowhere(); }
int nvmlSystemGetDriverVersion(char *out) { strcpy(out, "570.86.15"); return 0; }
int nvmlDeviceGetCount_v2(unsigned *out) { *out = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **out) { *out = out; return 0; }
int nvmlDeviceGetName(void *gpu, char *out) { strcpy(out, "NVIDIA L4"); return 0; }
int nvmlDeviceGetMemoryInfo(void *gpu, unsigned long long *out) { *out = 24ull << 30; return 0; }
int nvmlDeviceGetMigMode(void) { return 3; }
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_a_library_under_the_driver_root_is_loaded_through_the_binding(box):
    machine = box("no-driver")
    root, library = machine.flags[0], machine.root / "run/nvidia/driver/usr/lib64/libnvidia-ml.so.1"
    assert "libnvidia-ml.so.1 was not found" in problems_in(cli_json("labels", root))
    machine.write(library.relative_to(machine.root), "half installed")
    assert "cannot load NVML" in problems_in(cli_json("labels", root))
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=LIBRARY, text=True, check=True
    )
    labels = cli_json("labels", root)["labels"]
    names = ("gpu.product", "gpu.memory", "cuda.driver-version.major", "mig.capable")
    assert [labels[N + name] for name in names] == ["NVIDIA-L4", "24576", "570", "false"]


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no nvidia-smi")
def test_the_facts_equal_nvidia_smis():
    query = "--query-gpu=name,memory.total,compute_cap,vbios_version,driver_version"
    smi = subprocess.run(
        ["nvidia-smi", query, "--format=csv,noheader,nounits"], capture_output=True, text=True
    )
    if smi.returncode:
        pytest.skip(f"nvidia-smi sees no GPU: {smi.stdout.strip()}")
    facts = cli_json("facts", "gpu")
    driver = facts["attributes"]["gpu.driver"]["elements"]["version"]
    line = "{name}, {memory_mib}, {compute_major}.{compute_minor}, {vbios}, " + driver
    gpus = facts["instances"]["gpu.device"]["elements"]
    assert [line.format(**gpu["attributes"]) for gpu in gpus] == smi.stdout.splitlines(), (
        json.dumps(facts)
    )


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no nvidia-smi")
def test_the_selftest_passes():
    if subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode:
        pytest.skip("nvidia-smi sees no GPU")
    agreeing = {one["field"] for one in cli_json("selftest")["fields"] if one["result"] == "agrees"}
    assert {"name", "memory_mib", "compute_capability", "pcie.width", "hw_slowdown"} <= agreeing

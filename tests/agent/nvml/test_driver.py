"""Finding the driver's library, and leaving the driver alone while it starts or goes."""

import shutil
import subprocess

import pytest

from nodefacts_agent.daemon.probing import UNLOAD_QUIET, Probing
from nodefacts_agent.daemon.triggers import is_unload
from nodefacts_core.config.cluster import Config
from tests.support.common import CASES, F, N, cli_json, eventually, problems_in

LIBRARY = "libnvidia-ml.so.1"
READY = "run/nvidia/validations/driver-ready"
STUB = (CASES / "field/stub.c").read_text()


def compiled(source):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    return lambda path: subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source, text=True, check=True
    )


def with_library(machine, folder, source=STUB):
    compiled(source)(built := machine.root / "built")
    machine.write(f"{folder}/{LIBRARY}", built.read_bytes())


@pytest.mark.parametrize(
    ("folder", "files"),
    [
        pytest.param("usr/lib/nvidia/tesla", {}, id="Bottlerocket"),
        pytest.param("opt/nvidia/570.86.15/6.6.1-flatcar/usr/lib64", {}, id="Flatcar"),
        pytest.param("var/lib/nvidia/lib64", {}, id="Container-Optimized OS"),
        pytest.param("srv/a", {"etc/ld.so.cache": f"glibc\0/srv/a/{LIBRARY}\0"}, id="ld.so.cache"),
        pytest.param(
            "srv/b",
            {"etc/ld.so.conf": "include more/*.conf\n", "etc/more/n.conf": "/srv/b # GPUs\n"},
            id="an include of ld.so.conf",
        ),
        pytest.param(
            "srv/c/usr/lib64", {READY: "NVIDIA_DRIVER_ROOT=/srv/c\n"}, id="the Operator's"
        ),
    ],
)
def test_the_library_is_found_where_the_host_has_it(box, folder, files):
    machine = box("no-driver")
    with_library(machine, folder)
    for path, text in files.items():
        machine.write(path, text)
    assert cli_json("labels", machine.flags[0])["labels"][N + "gpu.product"] == "NVIDIA-L4"


def test_a_library_that_is_not_found_says_where_it_was_looked_for(box):
    machine = box("no-driver")
    machine.write("etc/ld.so.conf", "/srv/libraries\n")
    said = problems_in(cli_json("labels", machine.flags[0]))
    assert all(place in said for place in ("/run/nvidia/driver", "/srv/libraries", "--driver-root"))


def test_a_jetson_without_nvml_is_told_why_it_has_no_gpu_labels(box):
    machine = box("cpu")
    machine.write("etc/nv_tegra_release", "# R35\n")
    view = cli_json("labels", machine.flags[0])
    assert view["labels"][F + "gpu-tegra"] == "true"
    assert "a Tegra GPU is not supported without NVML" in problems_in(view)


def test_a_slow_start_is_named_and_not_blamed_on_xids(box, file):
    machine = box("no-driver")
    never_starts = STUB.replace("(int f){return 0;}", "(int f){pause();return 0;}")
    with_library(machine, "usr/lib64", f"#include <unistd.h>\n{never_starts}")
    config = file("gpu: {probeTimeout: 1s}")
    said = problems_in(cli_json("labels", machine.flags[0], "--config", config))
    assert "nvidia-persistenced" in said
    assert "Xid" not in said
    assert Config().probe_timeout == 120


@pytest.mark.parametrize(("took", "rest"), [(1, 0), (25, 500), (100, 600)])
def test_the_poll_backs_off_after_a_slow_probe(took, rest):
    probing = Probing()
    probing.probed(took, now=1000)
    assert not probing.is_backing_off(1000 + rest)
    assert probing.is_backing_off(999 + rest)


def test_each_module_that_goes_puts_the_next_probe_off():
    assert is_unload("remove", "/module/nvidia_uvm")
    assert not is_unload("add", "/module/nvidia")
    assert not is_unload("remove", "/module/ext4")
    probing = Probing()
    for now in (100, 105):
        probing.driver_is_leaving(now)
    assert [probing.quiet_for(now) for now in (105, 200)] == [UNLOAD_QUIET, 0]


def test_in_a_pause_that_is_overdue_probes_are_ten_minutes_apart():
    probing = Probing()
    assert probing.quiet_for(1000, is_paused=True) == 0
    probing.probed(1, 1000)
    assert [probing.quiet_for(now, is_paused=True) for now in (1000, 1599, 1600)] == [600, 1, 0]
    assert probing.quiet_for(1000) == 0


def test_a_driver_that_arrives_is_seen_without_the_poll(cluster, kube, box):
    machine = box("no-driver")
    master = cluster.master(config={"core": {"sleepInterval": "1h"}})
    kube.add_node("node")
    cluster.agent(master, "node", machine.flags[0])
    eventually(lambda: "was not found" in str(master.status()["node"]["unknown"]))
    with_library(machine, "run/nvidia/driver/usr/lib64")
    machine.write(READY, "")
    kube.wait_for("node", {N + "gpu.product": "NVIDIA-L4"})

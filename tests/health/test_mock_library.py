"""The real pynvml on NVIDIA's mock library, with each fault that the mock can inject.

MOCK_NVML_FOLDER names the folder pkg/gpu/mocknvml of NVIDIA/k8s-test-infra, after `make` there.
"""

import shutil

import pytest
import yaml

from tests.support.common import F, cli_json, eventually
from tests.support.machines import write
from tests.support.recorded import MOCK

pytestmark = pytest.mark.skipif(not MOCK.is_dir(), reason="MOCK_NVML_FOLDER is not set")


class Mocked:
    def __init__(self, cluster, kube, folder):
        self.cluster, self.kube, self.folder = cluster, kube, folder
        write(
            folder, {"root/etc/os-release": "ID=x", "root/sys/fs/.keep": "", "root/proc/.keep": ""}
        )
        (folder / "root/usr/lib64").mkdir(parents=True)
        shutil.copy(MOCK / "libnvidia-ml.so.1", folder / "root/usr/lib64")
        self.override({})

    def start(self, profile):
        self.base = yaml.safe_load((MOCK / f"configs/mock-nvml-config-{profile}.yaml").read_text())
        self.save_base()
        env = {
            "MOCK_NVML_CONFIG": str(self.folder / "base.yaml"),
            "MOCK_NVML_OVERRIDES": str(self.folder / "overrides.yaml"),
        }
        self.kube.add_node("node")
        self.master = self.cluster.master()
        self.cluster.agent(self.master, "node", f"--root={self.folder / 'root'}", env=env)
        self.kube.wait_for("node", {F + "gpu-health": "ok"})
        assert self.faults() == set()

    def save_base(self):
        write(self.folder, {"base.yaml": yaml.safe_dump(self.base)})

    def override(self, device):
        text = yaml.safe_dump({"version": 1, "devices": {"0": device}})
        write(self.folder, {"overrides.yaml": text})

    def faults(self):
        facts = cli_json("facts", "health.fault", "--node=node", "--master", self.master.query)
        found = (one["attributes"] for one in facts["instances"]["health.fault"]["elements"])
        return {(fault["check"], fault["level"]) for fault in found}

    def wait_for(self, faults):
        eventually(lambda: self.faults() == faults, self.faults, timeout=30)


@pytest.fixture
def mocked(cluster, kube, tmp_path):
    return Mocked(cluster, kube, tmp_path / "mock")


STATES = [
    ({"remapped_rows": {"pending": True}}, "remap-pending", "fail"),
    ({"remapped_rows": {"failure_occurred": True}}, "remap-failure", "fail"),
    ({"ecc": {"errors": {"volatile": {"double_bit": {"total": 2}}}}}, "ecc-uncorrected", "fail"),
    ({"ecc": {"sram": {"threshold_exceeded": True}}}, "sram-threshold", "fail"),
    ({"clocks_throttle_reasons": {"hw_thermal_slowdown": True}}, "slowdown", "warn"),
    ({"clocks_throttle_reasons": {"hw_power_brake_slowdown": True}}, "slowdown", "warn"),
    ({"clocks_throttle_reasons": {"sw_thermal_slowdown": True}}, "slowdown", "warn"),
    ({"fabric": {"state": "in_progress"}}, "fabric", "fail"),
    ({"fabric": {"health": {"degraded_bandwidth": True}}}, "fabric", "fail"),
    ({"failure": {"mode": "lost"}}, "gpu-lost", "fail"),
]


def test_each_state_is_raised_and_cleared(mocked):
    mocked.start("gb200")
    for device, check, level in STATES:
        mocked.override(device)
        mocked.wait_for({(check, level)})
        mocked.override({})
        mocked.wait_for(set())


def test_an_uncorrectable_error(mocked):
    mocked.start("h100")
    mocked.override({"failure": {"mode": "ecc_uncorrectable", "xid": {"code": 48}}})
    mocked.wait_for({("ecc-uncorrected", "fail"), ("remap-failure", "fail")})


def test_a_narrow_link(mocked):
    mocked.start("h100")
    mocked.override({"pcie": {"current_link_width": 8}})
    mocked.wait_for({("pcie-width", "warn")})


def test_rising_nvlink_errors(mocked):
    mocked.start("h100")
    mocked.override({"nvlink_error": {"rate": 250}})
    mocked.wait_for({("nvlink-errors", "warn")})


def test_an_nvlink_that_goes_down(mocked):
    mocked.start("h100")
    links = [{"link": link, "state": "inactive" if link == 5 else "active"} for link in range(18)]
    mocked.base["nvlink"]["device_links"] = [{"index": 0, "links": links}]
    mocked.save_base()
    mocked.wait_for({("nvlink-down", "fail")})


@pytest.mark.parametrize("profile", ["a100", "b200", "gb300", "l40s", "t4"])
def test_a_healthy_profile_has_no_fault(mocked, profile):
    mocked.start(profile)

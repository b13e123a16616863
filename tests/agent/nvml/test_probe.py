"""What the probe does beyond asking each question once."""

import asyncio

import pynvml
import pytest

from nodefacts_agent.nvml import probe
from nodefacts_agent.nvml.reading import NvmlDevice, Reading
from nodefacts_agent.nvml.runner import Prober
from nodefacts_fakes.hardware.gpus import fixed_nvml
from nodefacts_fakes.hardware.nvml import Answers, FakeNvml

FABRIC = {"cluster_uuid": "0" * 32, "clique_id": 1}


def read(**gpu):
    (device,) = probe.read(FakeNvml({"devices": [{"name": "GPU", **gpu}]}))["devices"]
    return device


@pytest.mark.parametrize("major", [9, 10])
def test_nvlink_recoveries_of_each_generation(major):
    device = read(compute_capability=[major, 0], nvlinks=18, nvlink_errors={"recovery": 3})
    assert device["nvlink_errors"]["recovery"] == 3


@pytest.mark.parametrize(("persistence", "state"), [(False, 3), (True, 2)])
def test_a_gpu_that_the_probe_itself_has_started_gets_time_to_join(monkeypatch, persistence, state):
    fabric = FABRIC | {"state": 2}
    monkeypatch.setattr(probe.time, "sleep", lambda _: fabric.update(state=3))
    assert read(fabric=fabric, persistence=persistence)["fabric"]["state"] == state


def test_one_field_that_fails_does_not_look_unsupported(monkeypatch):
    answer = Answers.nvmlDeviceGetFieldValues

    def with_one_failing(answers, handle, fieldIds):
        first, *others = answer(answers, handle, fieldIds)
        first.nvmlReturn = pynvml.NVML_ERROR_TIMEOUT
        return [first, *others]

    monkeypatch.setattr(Answers, "nvmlDeviceGetFieldValues", with_one_failing)
    assert read(ecc_uncorrected=1)["errors"]["nvmlDeviceGetFieldValues"] == "TIMEOUT"


def test_the_inforom_is_validated_again_only_for_another_driver():
    async def findings():
        prober = Prober()
        for is_corrupt, driver in ((True, "old"), (False, "old"), (False, "new")):
            gpu = NvmlDevice(name="GPU", uuid="GPU-1", inforom_corrupt=is_corrupt)
            launch = fixed_nvml(Reading(devices=[gpu]))(None, True)
            (device,) = (await prober.read(launch, 60, driver)).devices
            yield device.inforom_corrupt

    async def listed():
        return [one async for one in findings()]

    assert asyncio.run(listed()) == [True, True, False]

"""The output of nvidia-smi as a recording, starting from that of real GPUs."""

import gzip

import pytest

from tests.support.common import F, N, cli, cli_json, labels_of, problems_in, refused
from tests.support.recorded import ADDRESS, H100, H200, faults_in, flags_for, health_of, query


def elements(facts, feature):
    return [one["attributes"] for one in facts["instances"][feature]["elements"]]


@pytest.mark.parametrize("real", [H100, H200])
@pytest.mark.parametrize("form", ["q.txt", "q.xml"])
def test_a_recording_gives_the_labels_of_the_live_reading(real, form):
    recorded, live = (
        labels_of(*flags_for(real / form)),
        labels_of("--root", real / "snapshot.tar.gz"),
    )
    assert recorded.items() <= live.items()
    assert {
        N + "gpu.product",
        N + "gpu.family",
        N + "gpu.count",
        F + "gpu-health",
    } <= recorded.keys()
    # Neither the file nor the machine that reads it may decide these.
    assert not {N + "gpu.machine", N + "vgpu.present", N + "gpu.compute.major"} & recorded.keys()
    assert {key for key in recorded if key.startswith(F)} == {F + "gpu-health", F + "gpu-pci"}


def test_a_recording_gives_the_facts_of_the_live_reading():
    recorded = cli_json("facts", *flags_for(H200 / "q.txt", H200 / "query.csv"))
    live = cli_json("facts", "--root", H200 / "snapshot.tar.gz")
    only_live = {"nvlink_count", "nvlinks_up", "numa_node", "settling", "starting"}
    for feature in ("gpu.device", "gpu.state"):
        (gpu,) = elements(live, feature)
        assert elements(recorded, feature) == [{k: v for k, v in gpu.items() if k not in only_live}]
    assert recorded["attributes"]["gpu.driver"] == live["attributes"]["gpu.driver"]


def test_the_power_cap_of_a_real_gpu_under_load_is_no_slowdown():
    assert (
        "SW Power Cap                                   : Active"
        in (H200 / "q-under-load.txt").read_text()
    )
    node = health_of(H200 / "q.txt", H200 / "q-under-load.txt")
    assert (node["gpu"], node["faults"], node["unconfirmed"]) == ("ok", [], [])


@pytest.mark.parametrize(
    ("changes", "check", "level"),
    [
        ({"Remapped Rows/Pending": "Yes"}, "remap-pending", "fail"),
        ({"Remapping Failure Occurred": "Yes"}, "remap-failure", "fail"),
        ({"Uncorrectable Error": "512"}, "remap-limit", "warn"),
        ({"DRAM Uncorrectable": "2"}, "ecc-uncorrected", "fail"),
        ({"SRAM Uncorrectable SEC-DED": "1"}, "ecc-uncorrected", "fail"),
        ({"SRAM Threshold Exceeded": "Yes"}, "sram-threshold", "fail"),
        ({"Unrepairable Memory": "Yes"}, "unrepairable-memory", "fail"),
        ({"TPC Repair Pending": "Yes"}, "repair-pending", "fail"),
        ({"Double Bit ECC": "63"}, "retirement-limit", "fail"),
        ({"Pending Page Blacklist": "Yes"}, "retirement-pending", "warn"),
        ({"GPU Recovery Action": "Drain and Reset"}, "recovery-action", "fail"),
        ({"Product Brand": "GPU requires reset"}, "recovery-action", "fail"),
        ({"Fan Speed": "GPU is lost"}, "gpu-lost", "fail"),
        ({"Product Name": "Unknown Error"}, "gpu-lost", "fail"),
        ({"Image Version": "Corrupted infoROM"}, "inforom", "warn"),
        ({"Fabric/State": "In Progress"}, "fabric", "fail"),
        ({"Fabric/State": "Completed", "Status": "Insufficient Resources"}, "fabric", "fail"),
        (
            {"Fabric/State": "Completed", "Status": "Success", "Bandwidth": "Degraded"},
            "fabric",
            "fail",
        ),
        (
            {"Fabric/State": "Completed", "Status": "Success", "Summary": "Unhealthy"},
            "fabric",
            "fail",
        ),
    ],
    ids=str,
)
def test_a_fault_of_the_second_gpu(file, changes, check, level):
    assert faults_in(file(query(changes, gpus=2))) == {(check, level, "0000:00:07.0")}


def test_errors_of_a_gpus_whole_life_are_no_fault(file):
    assert faults_in(file(query({"Aggregate/DRAM Uncorrectable": "9"}))) == set()


@pytest.mark.parametrize(
    ("changes", "check"),
    [
        ({"HW Power Brake Slowdown": "Active"}, "slowdown"),
        ({"Link Width/Current": "8x"}, "pcie-width"),
    ],
)
def test_what_one_reading_cannot_decide_is_unsure(file, changes, check):
    node = health_of(file(query(changes, gpus=2)))
    assert (node["gpu"], node["faults"]) == ("ok", [])
    assert [one["check"] for one in node["unconfirmed"]] == [check]


@pytest.mark.parametrize("address", ["GPU0000:00:07.0", "GPU 0000:00:07.0", "GPU1: 0000:00:07.0"])
def test_a_gpu_without_a_handle(file, address):
    lost = file(f"Unable to determine the device handle for {address}: Unknown Error\n")
    assert faults_in(lost) == {("gpu-lost", "fail", "0000:00:07.0")}
    assert N + "gpu.count" not in labels_of(*flags_for(lost))


def test_a_driver_that_does_not_answer(file):
    node = health_of(file("Failed to initialize NVML: Driver/library version mismatch\n"))
    assert (node["gpu"], node["faults"]) == ("unknown", [])
    assert "version mismatch" in str(node["notes"])


def test_a_file_that_is_cut_off_anywhere_invents_no_fault_and_no_label(file):
    text = query(gpus=2)
    whole = labels_of(*flags_for(file(text)))
    for length in range(text.index("Product Brand"), len(text), 397):
        view = cli_json("labels", *flags_for(file(text[:length])))
        assert view["labels"].pop(F + "gpu-health") in ("ok", "unknown"), length
        assert view["labels"].items() <= whole.items(), length


def test_a_part_of_the_fields_is_no_clean_bill(file):
    for part in (H200 / "L.txt", H200 / "q-under-load.txt", H200 / "query.csv"):
        node = health_of(part)
        assert (node["gpu"], node["faults"]) == ("unknown", [])
        assert {"ecc-uncorrected", "remap-pending", "xid"} <= node["unchecked"].keys()
    assert labels_of(*flags_for(H200 / "L.txt"))[N + "gpu.product"] == "NVIDIA-H200"
    assert N + "gpu.product" not in labels_of(*flags_for(H200 / "q-under-load.txt"))


def test_a_part_of_the_gpus_is_said_and_not_counted(file):
    text = query(gpus=8)
    view = cli_json("labels", *flags_for(file(text[: text.index("GPU 00000000:00:07.0")])))
    assert "has 8 GPUs and the recording holds 1" in problems_in(view)
    assert N + "gpu.count" not in view["labels"]


def test_a_word_that_is_not_known_is_no_clean_bill(file):
    node = health_of(file(query({"GPU Recovery Action": "Something New"})))
    assert "recovery-action" in node["unchecked"]
    assert "'Something New' is not understood" in str(node["notes"])


def nvlinks(*counts):
    return "".join(
        f"GPU {index}: NVIDIA H200 (UUID: GPU-00000000-0000-0000-0000-{index:012x})\n"
        + "".join(f"\t Link {n}: {'26.562 GB/s' if n < up else '<inactive>'}\n" for n in range(18))
        for index, up in enumerate(counts)
    )


def test_links_are_joined_to_their_gpus_in_either_order(file):
    files = [file(query(gpus=3)), file(nvlinks(18, 17, 18))]
    assert faults_in(*files) == faults_in(*files[::-1]) == {("nvlink-down", "fail", "0000:00:07.0")}
    assert "nvlink-down" not in health_of(*files)["unchecked"]


def test_links_that_are_cut_off_are_not_down(file):
    assert faults_in(file(nvlinks(18, 18, 18)[:-50])) == set()


def test_mig_profiles_come_from_the_listing(file):
    listing = (H200 / "L.txt").read_text()
    for index, profile in enumerate(["3g.71gb", "1c.3g.71gb", "1g.18gb+me"]):
        listing += f"  MIG {profile}     Device  {index}: (UUID: MIG-{index})\n"
    files = flags_for(file(query({"MIG Mode/Current": "Enabled"})), file(listing))
    labels = labels_of(*files, "--config", file("gpu: {migStrategy: mixed}"))
    assert {key for key in labels if key.endswith(".count")} == {
        *(N + "gpu.count", N + "mig-3g.71gb.count"),
        *(N + "mig-1c.3g.71gb.count", N + "mig-1g.18gb.me.count"),
    }


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-16"), id="powershell"),
        pytest.param(lambda text: gzip.compress(text.encode()), id="gzip"),
        pytest.param(
            lambda text: f"$ nvidia-smi -q\n```\n{text}```\nAny idea?".encode(), id="ticket"
        ),
        pytest.param(lambda text: text.replace("\n", "\n  ").encode(), id="indented"),
        pytest.param(lambda text: text.replace("  ", "\xa0 ").encode(), id="from-a-web-page"),
        pytest.param(lambda text: (text + text).encode(), id="twice"),
    ],
)
@pytest.mark.parametrize("form", ["q.txt", "q.xml"])
def test_a_file_as_people_save_it(tmp_path, saved, form):
    (tmp_path / "saved").write_bytes(saved((H200 / form).read_text()))
    assert cli_json("labels", *flags_for(tmp_path / "saved")) == cli_json(
        "labels", *flags_for(H200 / form)
    )


ENTITY = '<!DOCTYPE nvidia_smi_log [<!ENTITY a SYSTEM "file:///etc/hostname">]>'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("apiVersion: v1\nkind: Node\n", "is no recording"),
        ("2027-01-01T10:00:00Z INFO the job has started\n", "is no recording"),
        ("[2027-01-01 10:00:00] INFO the job has started\n", "is no recording"),
        ("# kernel: 6.8.0\nkernel: 6.8.0\n", "is no recording"),
        ("| NVIDIA-SMI 580.178.04   Driver Version: 580.178.04 |\n", "plain `nvidia-smi`"),
        (
            f"{ENTITY}<nvidia_smi_log><driver_version>&a;</driver_version></nvidia_smi_log>",
            "entity",
        ),
        ((H200 / "q.xml").read_text()[:5000], "cut off"),
        ("\n".join(map(str.strip, query().split("\n"))), "without its indentation"),
        (query(gpus=70), "over 64 GPUs"),
    ],
    ids=lambda text: text[:20],
)
@pytest.mark.parametrize("command", ["labels", "health", "facts"])
def test_other_text_is_refused_by_name(file, command, text, words):
    line = refused(command, *flags_for(H200 / "L.txt", path := file(text)))
    assert words in line
    assert str(path) in line


def test_two_machines_are_refused(file):
    other = file(query().replace("GPU-00000000", "GPU-11111111"))
    assert "more than one machine" in refused("health", *flags_for(H200 / "q.txt", other))
    assert "more than one machine" in refused("health", *flags_for(H200 / "L.txt", other))


def test_a_recording_is_the_whole_machine():
    assert "cannot be combined with" in refused("health", "--fake=h100", *flags_for(H200 / "q.txt"))


@pytest.mark.parametrize("command", ["labels", "health", "facts"])
def test_each_command_lists_what_it_cannot_answer(command, caplog):
    said = cli(command, *flags_for(H200 / "q.txt")).output + caplog.text
    assert "Not checked, since the kernel log is not recorded: xid, sxid" in said


def test_no_label_is_guessed_while_other_sources_are_off(file):
    config = file("core: {featureSources: [all, -health, -amd]}")
    labels = labels_of("--config", config, *flags_for(H200 / "q.txt"))
    assert (labels[N + "gpu.count"], N + "gpu.machine" in labels) == ("1", False)


def test_a_rule_on_what_is_not_recorded_is_unknown(file):
    rule = "{name: r, labels: {a: b}, matchFeatures: [{feature: kernel.loadedmodule, "
    rule += "matchExpressions: {nouveau: {op: DoesNotExist}}}]}"
    config = file(f"sources: {{custom: [{rule}]}}")
    view = cli_json("labels", "--explain", "--config", config, *flags_for(H200 / "q.txt"))
    assert [one["verdict"] for one in view["rules"] if one["rule"].endswith("/r")] == ["unknown"]
    assert ADDRESS not in problems_in(view)

"""The labels of Gaudi feature discovery."""

import re
from collections.abc import Iterator

from nodefacts_core.facts.model import Facts
from nodefacts_core.labelers.base import Keep, LabelerFinding, Subject, fact_label

HABANA = "habana.ai/"
_FIRMWARE = re.compile(r"hl-gaudi[0-9]-[0-9]+\.[0-9]+\.[0-9]+-fw-[0-9]+\.[0-9]+\.[0-9]+")


def gaudi_labels(subject: Subject) -> Iterator[LabelerFinding]:
    facts = subject.facts
    if facts.unread("accelerator.device"):
        yield Keep(HABANA, "accelerator.device could not be read")
        return
    cards = [one for one in facts.instances("accelerator.device") if one.get("vendor") == "habana"]
    if not cards:
        return
    if "fw_os_ver" not in facts.attributes("gaudi.host") or facts.unread("system.dmiid"):
        yield Keep(HABANA, "the habanalabs driver, or DMI, cannot be read now")
    first, dmi = cards[0], facts.attributes("system.dmiid")
    vendor, model = dmi.get("sys_vendor", ""), first.get("model", "")
    by_feature = {
        "accelerator.device": {
            "device.count": str(len(cards)),
            "device.family": "gaudi",
            "device.name": model.lower() if model.startswith("Gaudi") else "",
            "device.id": first.get("device_id", ""),
            "device.revision": first.get("revision", ""),
        },
        "system.dmiid": {
            "product.name": dmi.get("product_name", ""),
            "sys.vendor": "missing_vendor" if "To be filled by" in vendor else vendor,
        },
        "gaudi.host": _of_the_driver(facts),
    }
    # Where Gaudi's own program runs, it gives its labels through features.d.
    theirs = facts.attributes("local.label")
    for feature, values in by_feature.items():
        for name, value in values.items():
            if value and HABANA + name not in theirs:
                yield fact_label(HABANA + name, value, feature, name)


def _of_the_driver(facts: Facts) -> dict[str, str]:
    host = facts.attributes("gaudi.host")
    release, _, commit = host.get("driver_version", "").partition("-")
    found = {
        "driver.version": release,
        "driver.hash": commit,
        "device.type": host.get("device_type", ""),
        "product.serial": host.get("product_serial", ""),
    }
    if (firmware := host.get("fw_os_ver")) is None:
        return found
    if version := _FIRMWARE.search(firmware):
        system, *_ = firmware.split()
        return found | {"fw.version": version.group(), "fw.os": system}
    return found | {"fw.version": "na", "fw.os": firmware}

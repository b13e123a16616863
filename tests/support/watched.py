"""A fake machine under a real agent and a real master, with conditions and the example's taint."""

import json
import shutil
from contextlib import contextmanager

import yaml

from nodefacts_fakes.hardware.folders import log_to_kernel, reboot
from tests.support.common import OURS, ROOT, F, eventually
from tests.support.health import PCI
from tests.support.kube import NODES

TAINT = "example.com/hardware-fault:NoSchedule"
CONFIG = {"enableTaints": True, "health": {"conditions": True, "silence": "1h"}}
_TIMES = ("since", "quiet_since")


def master_with_taints(cluster, **config):
    cluster.kube.apply(yaml.safe_load((ROOT / "deploy/examples/taint-on-fault.yaml").read_text()))
    return cluster.master(config=CONFIG | config)


class Watched:
    def __init__(self, cluster, master, machine):
        self.cluster, self.kube, self.master = cluster, cluster.kube, master
        self.machine, self.root, self.name = machine, machine.root, machine.name
        self.kube.add_node(self.name)
        self.agent = cluster.agent(master, self.name, *machine.flags)

    def condition(self, kind="GPUHealthy"):
        listed = self.kube.node(self.name)["status"]["conditions"]
        return next((one for one in listed if one["type"] == kind), {})

    def standing(self, hardware="gpu"):
        """Returns the label, the remedy, the condition's status, and whether there is a taint."""
        node = self.kube.node(self.name)
        labels, kind = node["metadata"].get("labels", {}), f"{hardware.upper()}Healthy"
        statuses = [one["status"] for one in node["status"]["conditions"] if one["type"] == kind]
        is_tainted = "hardware-fault" in str(node["spec"])
        remedy = labels.get(F + "gpu-remedy") if hardware == "gpu" else None
        return labels.get(f"{F}{hardware}-health"), remedy, next(iter(statuses), None), is_tainted

    def becomes(self, *standing, hardware="gpu"):
        eventually(lambda: self.standing(hardware) == standing, lambda: self.standing(hardware))
        return self

    def becomes_ok(self, hardware="gpu"):
        return self.becomes("ok", None, "True", False, hardware=hardware)

    def health(self):
        """Returns what the master says, whether or not a check fails."""
        (line,) = self.master.ask("health", self.name, status=(0, 1))["nodes"]
        return line

    def record(self):
        return json.loads(self.kube.annotations(self.name).get(OURS + "health", "{}"))

    def states(self):
        return {one["check"]: one["state"] for one in self.record().get("faults", ())}

    def records(self, **states):
        """Until the record has exactly these faults. A check is named with underscores."""
        wanted = {check.replace("_", "-"): state for check, state in states.items()}
        eventually(lambda: self.states() == wanted, self.record)

    def let_pass(self, seconds):
        """Every wait of health is timed from the record, so this moves its times back."""

        def moved():
            metadata = self.kube.node(self.name)["metadata"]
            record = json.loads(metadata["annotations"][OURS + "health"])
            for fault in record.get("faults", ()):
                fault |= {name: fault[name] - seconds for name in _TIMES if name in fault}
            for part in record.get("rises", {}).values():
                part |= {name: [number, since - seconds] for name, (number, since) in part.items()}
            if "paused_since" in record:
                record["paused_since"] -= seconds
            annotations = {OURS + "health": json.dumps(record, separators=(",", ":"))}
            body = {"resourceVersion": metadata["resourceVersion"], "annotations": annotations}
            return self.kube.request("PATCH", f"{NODES}/{self.name}", {"metadata": body}).status

        eventually(lambda: moved() == 200)

    def log(self, *messages, **when):
        log_to_kernel(self.root, *messages, **when)

    def set_gpu(self, index=3, **answers):
        """An answer of None is taken out, so that the driver does not support it."""
        with self.machine.nvml() as nvml:
            changed = nvml["devices"][index] | answers
            nvml["devices"][index] = {name: v for name, v in changed.items() if v is not None}

    def set_port(self, adapter, is_up):
        state = "4: ACTIVE" if is_up else "1: DOWN"
        self.machine.write(f"sys/class/infiniband/{adapter}/ports/1/state", f"{state}\n")

    def bind(self, address, driver):
        link = self.root / PCI / address / "driver"
        link.unlink(missing_ok=True)
        if driver:
            link.symlink_to(f"../../drivers/{driver}")

    def remove_card(self, address):
        card = self.root / PCI / address
        card.unlink() if card.is_symlink() else shutil.rmtree(card)

    def without_driver(self):
        """Returns a function that brings the driver back."""
        described = (self.root / "gpus.yaml").read_text()
        self.machine.write("gpus.yaml", "nvml: null\n")
        return lambda: self.machine.write("gpus.yaml", described)

    @contextmanager
    def agent_stopped(self):
        """Afterwards the new agent has reported in full, and the master has written."""
        self.agent.kill()
        yield
        self.agent.start()
        self.agent.wait_until_ready()
        self.master.settle(self.name)

    @contextmanager
    def rebooting(self):
        with self.agent_stopped():
            reboot(self.root)
            yield

    def restart_agent(self):
        with self.agent_stopped():
            pass

    def ever(self, watch):
        """Returns every value that its health labels and conditions have had, and its taints."""
        values = set()
        for node in watch.history()[self.name]:
            labels = node["metadata"].get("labels", {})
            values |= {labels.get(F + name) for name in ("gpu-health", "rdma-health")}
            values |= {one["status"] for one in node["status"]["conditions"]}
            values |= {one["key"] for one in node["spec"].get("taints", ())}
        return values - {None}

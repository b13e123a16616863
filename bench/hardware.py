"""The soak's hardware faults and repairs, on simulated agents and on the real one."""

import random
import uuid
from collections.abc import Sequence
from pathlib import Path

from bench.referee import Referee
from nodefacts_core.facts.model import ABSENT, Facts, Feature, Section, ok
from nodefacts_fakes.cluster.processes import Process
from nodefacts_fakes.hardware.folders import log_to_kernel, reboot, wrap_kernel_log
from nodefacts_fakes.scenarios.fleet import SimulatedAgent

# So few are broken at a time that the brake lets them through, also in a fleet of 60.
_MOST_BROKEN = 4
_FALLEN_OFF = "NVRM: Xid (PCI:0000:10:00): 79, GPU has fallen off the bus."


class Hardware:
    def __init__(
        self,
        agents: Sequence[SimulatedAgent],
        real: Process,
        root: Path,
        referee: Referee,
        rng: random.Random,
    ) -> None:
        self._agents = {one.name: one for one in agents if one.facts.instances("gpu.state")}
        self._real, self._root, self._referee, self._rng = real, root, referee, rng

    def break_one(self) -> None:
        broken = self._referee.broken
        if len(broken) >= _MOST_BROKEN:
            return
        if self._root.name not in broken and self._rng.random() < 0.2:
            self._referee.note_broken(self._root.name)
            log_to_kernel(self._root, _FALLEN_OFF)
            return
        agent = self._agents[self._rng.choice(sorted(self._agents.keys() - broken))]
        fault = self._rng.choice((_bad_rows, _xid))(agent.facts)
        self._referee.note_broken(agent.name)
        agent.facts.update(fault)
        agent.refresh()

    def break_many(self) -> list[str]:
        """So many fail together that the brake must hold all their taints and conditions."""
        sound = sorted(self._agents.keys() - self._referee.broken)
        names = self._rng.sample(sound, len(self._agents) // 3)
        for name in names:
            self._referee.note_broken(name)
            self._agents[name].facts.update(_xid(self._agents[name].facts))
            self._agents[name].refresh()
        return names

    def wrap_logs(self) -> None:
        """The lines go from the logs of the nodes that have been seen to fail."""
        for name in self._referee.shown:
            if name == self._root.name:
                wrap_kernel_log(self._root)
            else:
                self._agents[name].facts["health.log"] = ABSENT
                self._agents[name].refresh()

    def repair(self, most: int) -> None:
        broken = sorted(self._referee.broken)
        self.repair_these(self._rng.sample(broken, min(most, len(broken))))

    def repair_these(self, names: Sequence[str]) -> None:
        for name in names:
            self._referee.note_repaired(name)
            if name == self._root.name:
                self._real.kill()
                reboot(self._root)
                self._real.start()
                continue
            boot = {"id": str(uuid.UUID(int=self._rng.getrandbits(128)))}
            agent = self._agents[name]
            agent.facts.update(_bad_rows(agent.facts, failure="false"))
            agent.facts.update({"health.boot": ok(Feature(attributes=boot)), "health.log": ABSENT})
            agent.refresh()


def _bad_rows(facts: Facts, failure: str = "true") -> dict[str, Section]:
    first, *others = facts.instances("gpu.state")
    return {"gpu.state": ok(Feature(instances=[{**first, "remap_failure": failure}, *others]))}


def _xid(facts: Facts) -> dict[str, Section]:
    event = {"kind": "xid", "device": "0000:10:00.0", "code": "79", "text": _FALLEN_OFF}
    event |= {"boot": facts.attributes("health.boot")["id"], "first": "7", "last": "7"}
    return {"health.log": ok(Feature(instances=[event]))}

"""node-problem-detector, which follows a log file and writes its own Node's conditions."""

import json
import time
from pathlib import Path

import msgspec

from bench.cluster import BenchCluster, until
from nodefacts_fakes.cluster.nodes import node_manifest, register
from nodefacts_fakes.hardware.catalog import description
from nodefacts_runtime.kube.cluster import NODES, Sink, WatchSpec

PROGRAM = "node-problem-detector"
_NODE = "detector"


class ProblemDetector(Sink):
    """A condition of its never turns back, so each fault has its own."""

    def __init__(self, cluster: BenchCluster, faults: int) -> None:
        self._cluster, self._log = cluster, cluster.folder / "detector-kern.log"
        self._types = [f"Xid{number}" for number in range(faults)]
        # When each condition was first seen with each status.
        self._seen: dict[tuple[str, str], float] = {}

    def update(self, item: msgspec.Raw) -> None:
        for one in msgspec.json.decode(item)["status"]["conditions"]:
            self._seen.setdefault((one["type"], one["status"]), time.monotonic())

    async def start(self, peers: Path) -> None:
        cluster, config = self._cluster, self._cluster.folder / "detector.json"
        await register(cluster.api, node_manifest(_NODE, description("h100")))
        self._log.touch()
        config.write_text(json.dumps(self._config()))
        server = f"{cluster.plane.url}?inClusterConfig=false&auth={cluster.plane.kubeconfig}"
        flags = (f"--apiserver-override={server}", f"--config.system-log-monitor={config}")
        no_ports = ("--port=0", "--prometheus-port=0")
        process = cluster.start(
            "detector", [peers / PROGRAM, f"--hostname-override={_NODE}", *flags, *no_ports]
        )
        path = f"{NODES}?fieldSelector=metadata.name%3D{_NODE}"
        cluster.spawn(cluster.api.follow(WatchSpec(path, self, lambda: (1, 300))))
        await until(lambda: (self._types[0], "False") in self._seen or not process.running)
        process.check()

    async def time_fault(self, number: int) -> float:
        """Returns the milliseconds from a line to its condition."""
        started, turned = time.monotonic(), (self._types[number], "True")
        with self._log.open("a") as log:
            log.write(
                f"{time.strftime('%b %e %H:%M:%S')} kernel: [1.0] NVRM: Xid number {number}\n"
            )
        await until(lambda: turned in self._seen, patience=60)
        return (self._seen[turned] - started) * 1000

    def _config(self) -> object:
        return {
            "plugin": "filelog",
            "pluginConfig": {
                "timestamp": "^.{15}",
                "message": r"kernel: \[.*\] (.*)",
                "timestampFormat": "Jan _2 15:04:05",
            },
            "logPath": str(self._log),
            "source": "bench",
            "conditions": [{"type": one, "reason": "None", "message": "-"} for one in self._types],
            "rules": [
                {
                    "type": "permanent",
                    "condition": one,
                    "reason": "Xid",
                    "pattern": f"NVRM: Xid number {number}",
                }
                for number, one in enumerate(self._types)
            ],
        }

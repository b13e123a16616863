"""Events on a real API server, when there are too many."""

import asyncio

from nodefacts_runtime.kube.client import connect
from nodefacts_runtime.kube.events import Events
from nodefacts_runtime.kube.target import Kubeconfig


def test_a_pods_event_goes_first_and_drops_are_counted(kube):
    drops = []

    async def flood():
        async with connect(Kubeconfig(kube.plane.kubeconfig)) as api:
            events = Events(api, lambda: drops.append(1))
            for number in range(510):
                events.warn({"kind": "Node", "name": "n", "uid": "1"}, "Flood", "text", str(number))
            pod = {"kind": "Pod", "name": "p", "uid": "2", "namespace": "default"}
            events.warn(pod | {"namespace": "no-such", "uid": "3"}, "Flood", "text", "")
            events.warn(pod, "Flood", "text", "")
            sending = asyncio.create_task(events.run())
            while len(sent := await asyncio.to_thread(kube.events, "Flood")) < 2:
                await asyncio.sleep(0.01)
            sending.cancel()
            return min(sent, key=lambda event: int(event["metadata"]["resourceVersion"]))

    assert asyncio.run(flood())["involvedObject"]["kind"] == "Pod"
    assert len(drops) == 11

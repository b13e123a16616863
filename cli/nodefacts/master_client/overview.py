"""The questions of `status` and `report`: their own, and those of the commands that they sum up."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import TypeVar

import msgspec

from nodefacts.cluster import connected, on_cluster
from nodefacts.event_loop import run
from nodefacts.inputs.checked import read_checked
from nodefacts.master_client.connection import Method, OffLimits, ask, at_leader
from nodefacts.master_client.off_limits import hide_what_is_refused, nodes_instead
from nodefacts.options import MasterFlags
from nodefacts_core.base.errors import Failure
from nodefacts_core.fleet.outliers import OutliersView
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.reports.check import CheckView, check
from nodefacts_core.reports.fleet_report import FleetReport
from nodefacts_core.reports.health import HealthView
from nodefacts_core.reports.node_page import NodePage
from nodefacts_core.reports.recorded import recorded_health_view, recorded_page, recorded_status
from nodefacts_core.reports.status import Asked, StatusView, add_overview, versions_in
from nodefacts_core.reports.survey import add_check
from nodefacts_proto.v1 import query_pb2 as pb
from nodefacts_runtime.addresses import dial_target
from nodefacts_runtime.kube.client import Api

R = TypeVar("R")
V = TypeVar("V")


def fleet_status(master: MasterFlags) -> StatusView:
    async def own(address: str) -> StatusView:
        return await _view(address, lambda stub: stub.Status, pb.StatusRequest(), StatusView)

    try:
        view, asked = _Survey(master, ("health", "outliers")).beside(own)
    except OffLimits as refusal:
        nodes, asked = _without_the_master(master, refusal)
        view = recorded_status(nodes)
    add_overview(view, asked)
    view["versions"] = versions_in(view)
    return view


def node_page(name: str, master: MasterFlags) -> NodePage:
    async def own(address: str) -> NodePage:
        return await _view(address, lambda stub: stub.Page, pb.NodeRequest(node=name), NodePage)

    try:
        page, asked = _Survey(master, ("outliers",)).beside(own, hide_what_is_refused)
    except OffLimits as refusal:
        (node,), asked = _without_the_master(master, refusal, name)
        page = recorded_page(node)
    page["notRun"] = asked.not_run
    if asked.check:
        page["findings"] = [one for one in asked.check["findings"] if one.node == name]
    if asked.outliers:
        page["outliers"] = [one for one in asked.outliers["outliers"] if one["node"] == name]
    return page


def fleet_report(request: pb.FleetRequest, master: MasterFlags) -> FleetReport:
    async def own(address: str) -> FleetReport:
        return await _view(address, lambda stub: stub.Report, request, FleetReport)

    report, asked = _Survey(master, ()).beside(own)
    if asked.check:
        add_check(report, asked.check, is_whole_fleet=not request.selector.strip())
    report["notes"] += (
        f"`nodefacts {name}` was not run: {why}" for name, why in asked.not_run.items()
    )
    return report


def _without_the_master(
    master: MasterFlags, refusal: OffLimits, name: str = ""
) -> tuple[list[LabelledNode], Asked]:
    async def work(api: Api) -> tuple[list[LabelledNode], Asked]:
        nodes = await nodes_instead(api, refusal, name)
        not_run = {"outliers": "that command needs the master"}
        return nodes, Asked(recorded_health_view(nodes), await _check(api), None, not_run)

    return on_cluster(master.kubeconfig, work)


async def _view(address: str, method: Method[R], request: R, view: type[V]) -> V:
    (answer,) = await ask(address, method, request)
    return msgspec.json.decode(answer, type=view)


class _Survey:
    """Whichever of the other commands fails is named, and the rest are shown all the same."""

    def __init__(self, master: MasterFlags, also: Collection[str]) -> None:
        """`check` is always run. `also` names the commands whose questions the master gets too."""
        self._master, self._also = master, also
        self._asked = Asked(None, None, None, {})

    def beside(
        self,
        own: Callable[[str], Awaitable[V]],
        censor: Callable[[V, Api], Awaitable[None]] | None = None,
    ) -> tuple[V, Asked]:
        """`censor` takes out of the answer what the cluster would not show this user."""

        async def all_at_once(
            of_master: Awaitable[V], checking: Callable[[], Awaitable[CheckView]]
        ) -> V:
            checked = asyncio.create_task(self._tried("check", checking))
            try:
                answer = await of_master
                # The other answers are added meanwhile, so this is awaited before it is stored.
                findings = await checked
            finally:
                checked.cancel()
            self._asked = self._asked._replace(check=findings)
            return answer

        async def asking(address: str) -> V:
            answer = await own(address)
            await self._ask_the_rest(address)
            return answer

        async def by_the_lease(api: Api) -> V:
            async def reached(address: str) -> V:
                return await all_at_once(asking(address), lambda: _check(api))

            answer = await at_leader(api, self._master.namespace, reached)
            if censor:
                await censor(answer, api)
            return answer

        if address := self._master.address:
            answer = run(all_at_once(asking(dial_target(address)), self._check_by_itself))
        else:
            answer = on_cluster(self._master.kubeconfig, by_the_lease)
        return answer, self._asked

    async def _ask_the_rest(self, address: str) -> None:
        if "health" in self._also:
            health = partial(_view, address, lambda stub: stub.Health, pb.NodeRequest(), HealthView)
            self._asked = self._asked._replace(health=await self._tried("health", health))
        if "outliers" in self._also:
            request = pb.FleetRequest()
            outliers = partial(_view, address, lambda stub: stub.Outliers, request, OutliersView)
            self._asked = self._asked._replace(outliers=await self._tried("outliers", outliers))

    async def _check_by_itself(self) -> CheckView:
        """With --master, the usual kubeconfig may well be another cluster's."""
        kubeconfig = self._master.kubeconfig
        if not (any(kubeconfig) or os.environ.get("KUBECONFIG")):
            raise Failure("that command reads the Nodes, so give --kubeconfig as well as --master")
        return await connected(kubeconfig, _check)

    async def _tried(self, command: str, work: Callable[[], Awaitable[V]]) -> V | None:
        try:
            return await work()
        except Failure as error:
            self._asked.not_run[command] = str(error)
            return None


async def _check(api: Api) -> CheckView:
    found = await read_checked(api)
    return check(found.nodes, found.dra, found.workloads)

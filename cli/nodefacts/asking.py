"""Putting a question to the master."""

import logging
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from nodefacts.options import target
from nodefacts.running import run
from nodefacts_master.kube.api import connect
from nodefacts_master.query.client import ask, ask_leader
from nodefacts_proto.v1 import query_pb2 as pb

log = logging.getLogger(__name__)


def query(
    method: str, request: Message, master: tuple[str, int] | None, kubeconfig: Path | None
) -> Any:
    async def find_and_ask() -> Any:
        async with connect(kubeconfig) as api:
            return await ask_leader(api, method, request)

    return run(ask(target(master), method, request) if master else find_and_ask())


def held_facts(node: str, master: tuple[str, int] | None, kubeconfig: Path | None) -> Any:
    answer = query("Facts", pb.NodeRequest(node=node), master, kubeconfig)
    for problem in answer["problems"]:
        log.warning("%s: %s", problem["subject"], problem["message"])
    return answer["features"]

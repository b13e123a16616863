"""List, then watch, and never give up."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Mapping
from typing import Protocol
from urllib.parse import urlencode

import msgspec

from nodefacts_master.kube.base import ApiError, Cluster, Following

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 0.1, 5.0
# How often to look for a kind that is not installed.
MISSING_KIND_POLL = 2.0
# The server ends each watch on time, so one that lasts this much longer has lost its connection.
WATCH_SLACK = 3.0


class Streaming(Cluster, Protocol):
    def lines(self, path: str, timeout: float) -> AsyncIterator[bytes]: ...


class _Meta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _Meta
    items: list[msgspec.Raw] | None


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Object(msgspec.Struct):
    """The parts of a watched object, or of the Status in an error event, that are needed here."""

    metadata: _Meta
    code: int = 500
    message: str = ""


async def pages(
    cluster: Cluster, path: str, size: int = 200
) -> AsyncIterator[tuple[list[msgspec.Raw], str]]:
    """A consistent list, a page at a time, with its resource version."""
    query: dict[str, str | int] = {"limit": size}
    while True:
        answer = await cluster.call("GET", _with_query(path, query), timeout=60)
        try:
            page = msgspec.json.decode(answer, type=_Page)
        except msgspec.DecodeError:
            raise ApiError(502, f"the answer to listing {path} is not a Kubernetes list") from None
        yield page.items or [], page.metadata.resource_version
        if not page.metadata.next:
            return
        query["continue"] = page.metadata.next


async def follow(api: Streaming, following: Following) -> None:
    kind = following.path.partition("?")[0].rpartition("/")[2]
    cursor = _Cursor()
    pause, said, missing = FIRST_RETRY, "", False
    while True:
        started = time.monotonic()
        try:
            if not cursor.version:
                cursor.version = await _list(api, following)
                if missing:
                    log.info("%s are installed now, and are being watched", kind)
                missing = False
            await _watch(api, following, cursor)
            error = None
        except ApiError as failure:
            error = failure
        if error and error.status == 404 and following.optional:
            if not missing:
                log.info("the CRD for %s is not installed; it will be used once it is", kind)
                following.sink.replace([])
            missing, cursor.version = True, ""
            await asyncio.sleep(MISSING_KIND_POLL)
            continue
        # 410: our place in the history is gone. 504: it lies ahead, as after restoring etcd.
        if error and error.status in (410, 504):
            cursor.version = ""
        elif error and str(error) != said:
            said = str(error)
            log.warning("watching %s: %s. Labels stay as they are; trying again", kind, error)
        if cursor.heard > started or (not error and time.monotonic() - started > 1):
            pause, said = FIRST_RETRY, ""
            if not error:
                continue
        await asyncio.sleep(
            max(random.uniform(pause / 2, pause), error.retry_after if error else 0)
        )
        pause = min(pause * 2, LAST_RETRY)


class _Cursor:
    version = ""
    heard = 0.0


async def _list(api: Streaming, following: Following) -> str:
    items: list[msgspec.Raw] = []
    version = ""
    async for page, page_version in pages(api, following.path, following.tuning()[0]):
        items += page
        version = page_version
    # Only a whole list counts: half of one would look as if the rest had been deleted.
    following.sink.replace(items)
    return version


async def _watch(api: Streaming, following: Following, cursor: _Cursor) -> None:
    seconds = max(1, round(following.tuning()[1]))
    query = {
        "watch": "true",
        "resourceVersion": cursor.version,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": seconds,
    }
    async for line in api.lines(_with_query(following.path, query), seconds + WATCH_SLACK):
        try:
            event = msgspec.json.decode(line, type=_Event)
            body = msgspec.json.decode(event.object, type=_Object)
        except msgspec.DecodeError:
            raise ApiError(410, "a watch event was damaged") from None
        if event.type == "ERROR":
            raise ApiError(body.code, f"the API server ended the watch: {body.message}")
        if event.type == "DELETED":
            following.sink.delete(event.object)
        elif event.type != "BOOKMARK":
            following.sink.update(event.object)
        cursor.version, cursor.heard = body.metadata.resource_version, time.monotonic()


def _with_query(path: str, query: Mapping[str, object]) -> str:
    return f"{path}{'&' if '?' in path else '?'}{urlencode(query)}"

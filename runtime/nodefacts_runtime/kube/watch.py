"""List, then watch, and never give up."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Protocol
from urllib.parse import urlencode

import msgspec

from nodefacts_core.base.once import Once
from nodefacts_runtime.kube.cluster import NODES, ApiError, Cluster, Sink, WatchSpec
from nodefacts_runtime.kube.nesting import flattened

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 0.1, 5.0
# How often to look for a kind that is not installed.
MISSING_KIND_POLL = 2.0
# The server ends each watch on time, so one that lasts this much longer has lost its connection.
# It allows for the longest delay that a Lease holds with by default.
WATCH_SLACK = 5.0
# Without the right to watch, a list this often is all that keeps the sink nearly current.
_FORBIDDEN_POLL = 30.0
_A_PAGE = 200
# No object can have this name.
_NOBODY = "fieldSelector=metadata.name%3D-"


class Streaming(Cluster, Protocol):
    def lines(
        self, path: str, timeout: float, on_open: Callable[[], None]
    ) -> AsyncIterator[bytes]: ...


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


class _GroupVersion(msgspec.Struct, rename="camel"):
    group_version: str


class _Group(msgspec.Struct):
    versions: list[_GroupVersion]


class _Groups(msgspec.Struct):
    groups: list[_Group]


class _Resource(msgspec.Struct):
    name: str
    namespaced: bool = False


class _Resources(msgspec.Struct):
    resources: list[_Resource]


async def pages(
    cluster: Cluster, path: str, size: int = 200, timeout: float = 60
) -> AsyncIterator[tuple[list[msgspec.Raw], str]]:
    """Yields a consistent list, a page at a time, with its resource version."""
    query: dict[str, str | int] = {"limit": size}
    while True:
        answer = await cluster.call("GET", _with_query(path, query), timeout=timeout)
        try:
            page = _page_of(answer)
        except msgspec.DecodeError:
            raise ApiError(502, f"the answer to listing {path} is not a Kubernetes list") from None
        yield page.items or [], page.metadata.resource_version
        if not page.metadata.next:
            return
        query["continue"] = page.metadata.next


async def all_quickly(cluster: Cluster, path: str) -> list[msgspec.Raw]:
    """A list of over a page comes from the API server's cache, which may be a moment behind.

    That takes a fifth of the time that etcd's own answer does.
    """
    page, _ = await anext(pages(cluster, path, _A_PAGE))
    if len(page) < _A_PAGE:
        return page
    cached = pages(cluster, _with_query(path, {"resourceVersion": "0"}), size=0)
    return [item async for items, _ in cached for item in items]


def _page_of(answer: bytes) -> _Page:
    try:
        return msgspec.json.decode(answer, type=_Page)
    except RecursionError:
        return msgspec.json.decode(flattened(answer), type=_Page)


class Watcher:
    """Keeps one sink current."""

    def __init__(self, api: Streaming, spec: WatchSpec) -> None:
        self._api, self._spec = api, spec
        # Where the next watch starts. While it is empty, a list must come first.
        self._version = ""
        self._heard_at = 0.0
        self._path, _, self._query = spec.path.partition("?")
        self._kind = self._path.rpartition("/")[2]
        self._empty_list = ""
        self._is_missing = False
        self._listed_at = 0.0
        self._failures = 0
        self._said = Once(1)

    async def run(self) -> None:
        while True:
            started = time.monotonic()
            try:
                if not self._version:
                    await self._list()
                await self._watch()
                error = None
            except ApiError as failure:
                error = failure
            if error and error.status == 404 and await self._is_not_installed():
                await self._await_installation()
                continue
            lasted = time.monotonic() - started > 1
            if self._heard_at > started or (lasted and not error):
                self._failures = 0
                self._said.reset()
            if error:
                self._failed(error)
            await self._check_history(after_failure=error is not None)
            if error or not (lasted or self._heard_at > started):
                pause = min(FIRST_RETRY * 2 ** min(self._failures, 10), LAST_RETRY)
                self._failures += 1
                retry_after = error.retry_after if error else 0
                await asyncio.sleep(max(random.uniform(pause / 2, pause), retry_after))

    async def _list(self) -> None:
        page_size, _ = self._spec.tuning()
        items: list[msgspec.Raw] = []
        version = ""
        async for page, page_version in pages(self._api, self._spec.path, page_size):
            items += page
            version = page_version
        # Only a whole list counts: half of one would look as if the rest had been deleted.
        try:
            self._spec.sink.replace(items)
        except RecursionError:
            self._spec.sink.replace([msgspec.Raw(flattened(bytes(item))) for item in items])
        self._version, self._listed_at = version, time.monotonic()
        if self._is_missing:
            log.info("%s are installed now, and are being watched", self._kind)
        self._is_missing = False

    async def _watch(self) -> None:
        spec = self._spec
        _, timeout = spec.tuning()
        seconds = max(1, round(timeout))
        query = {
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        path = _with_query(spec.path, query)
        async for line in self._api.lines(path, seconds + WATCH_SLACK, lambda: spec.on_state(None)):
            try:
                self._version = _take_event(line, spec.sink)
            except RecursionError:
                self._version = _take_event(flattened(line), spec.sink)
            self._heard_at = time.monotonic()

    def _failed(self, error: ApiError) -> None:
        # 410: our place in the history is gone. 504: it lies ahead.
        if error.status in (410, 504):
            self._version = ""
        elif self._said.is_new(str(error)):
            log.warning("watching %s: %s. Labels stay as they are; trying again", self._kind, error)
        self._spec.on_state(error)
        if error.status == 403 and time.monotonic() - self._listed_at > _FORBIDDEN_POLL:
            self._version = ""

    async def _check_history(self, after_failure: bool) -> None:
        """List again if versions have gone back, as they do when etcd is restored from a backup.

        A watch from a version that lies ahead gets no error. It stays silent until the versions
        have caught up, and never tells of the changes before that.
        """
        if not self._version.isdecimal():
            return
        try:
            self._empty_list = self._empty_list or await self._find_empty_list()
            _, present = await anext(pages(self._api, self._empty_list, 1, timeout=5))
        except ApiError as error:
            # The server is away. It may be past our version again before we can ask it.
            if after_failure and error.status not in (403, 429):
                self._version = ""
            return
        if present.isdecimal() and int(present) < int(self._version):
            if not self._is_of_one_object:
                log.warning("the versions of %s have gone back; was etcd restored?", self._kind)
            self._version = ""

    @property
    def _is_of_one_object(self) -> bool:
        return self._query.startswith("fieldSelector=metadata.name")

    async def _find_empty_list(self) -> str:
        """Returns a list that tells the present version, and for which the server reads no object.

        The server looks a name up as one key only if it knows the namespace too. Without one, it
        reads the whole kind.
        """
        if self._is_of_one_object:
            # Our role allows no other name of this kind. If the Nodes are in another etcd, the
            # worst is that we list this one object again.
            return f"{NODES}?{_NOBODY}"
        parent = self._path.rpartition("/")[0]
        kind = None if "/namespaces/" in parent else await self._served(parent)
        if kind and kind.namespaced:
            parent += "/namespaces/default"
        return f"{parent}/{self._kind}?{_NOBODY}"

    async def _served(self, group_version: str) -> _Resource | None:
        """Returns our kind, as the API server's list of kinds at that path has it."""
        answer = await self._api.call("GET", group_version, timeout=5)
        try:
            kinds = msgspec.json.decode(answer, type=_Resources)
        except msgspec.DecodeError:
            raise ApiError(502, f"the answer to {group_version} is not a list of kinds") from None
        return next((kind for kind in kinds.resources if kind.name == self._kind), None)

    async def _is_not_installed(self) -> bool:
        """A gateway answers 404 too, so the API server's own list of its kinds must agree."""
        if not self._spec.optional:
            return False
        _, _, group, version, *_ = self._spec.path.split("/")
        try:
            groups = msgspec.json.decode(await self._api.call("GET", "/apis"), type=_Groups)
            served = (one.group_version for listed in groups.groups for one in listed.versions)
            if f"{group}/{version}" not in served:
                return True
            return await self._served(f"/apis/{group}/{version}") is None
        except (ApiError, msgspec.DecodeError):
            return False

    async def _await_installation(self) -> None:
        if not self._is_missing:
            log.info("the CRD for %s is not installed; it will be used once it is", self._kind)
            self._spec.sink.replace([])
        self._spec.on_state(None)
        self._spec.on_missing()
        self._is_missing, self._version, self._empty_list = True, "", ""
        await asyncio.sleep(MISSING_KIND_POLL)


def _take_event(line: bytes, sink: Sink) -> str:
    """Passes the event to the sink, and returns its resource version."""
    try:
        event = msgspec.json.decode(line, type=_Event)
        body = msgspec.json.decode(event.object, type=_Object)
    except msgspec.DecodeError:
        raise ApiError(410, "a watch event was damaged") from None
    if event.type == "ERROR":
        raise ApiError(body.code, f"the API server ended the watch: {body.message}")
    if event.type == "DELETED":
        sink.delete(event.object)
    elif event.type != "BOOKMARK":
        sink.update(event.object)
    return body.metadata.resource_version


def _with_query(path: str, query: Mapping[str, object]) -> str:
    return f"{path}{'&' if '?' in path else '?'}{urlencode(query)}"

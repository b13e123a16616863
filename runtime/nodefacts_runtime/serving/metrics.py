"""Prometheus metrics. None has a series for a node that is well: `nodefacts status` lists all."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nodefacts_core.version import VERSION

Readings = Mapping[tuple[str, ...], float]


class _Family(Collector):
    def __init__(
        self, name: str, description: str, labels: Sequence[str], read: Callable[[], Readings]
    ) -> None:
        self._name, self._description, self._labels, self._read = name, description, labels, read

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(self._name, self._description, labels=self._labels)
        for values, number in self._read().items():
            family.add_metric(values, number)
        yield family


class Registry:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        # These work out the figures that take too long to be worked out in one piece.
        self.before_scrape: list[Callable[[], Awaitable[None]]] = []
        ProcessCollector(registry=self.registry)
        self._gauge("build_info", "The release that is running.", "version").labels(VERSION).set(1)

    async def scrape(self) -> bytes:
        for prepare in self.before_scrape:
            await prepare()
        return generate_latest(self.registry)

    def reading(self, name: str, description: str, read: Callable[[], float]) -> None:
        """Adds a gauge that is worked out when it is scraped."""
        self._gauge(name, description).set_function(read)

    def readings(
        self, name: str, description: str, labels: Sequence[str], read: Callable[[], Readings]
    ) -> None:
        """Adds a gauge that is worked out when it is scraped, with a series for each label set."""
        self.registry.register(_Family(f"nodefacts_{name}", description, labels, read))

    def counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"nodefacts_{name}", description, labels, registry=self.registry)

    def _gauge(self, name: str, description: str, *labels: str) -> Gauge:
        return Gauge(f"nodefacts_{name}", description, labels, registry=self.registry)

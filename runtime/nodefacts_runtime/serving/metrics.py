"""Prometheus metrics. None has a series for each node: `nodefacts status` is for that."""

from collections.abc import Callable

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
)

from nodefacts_core.version import VERSION


class Registry:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._gauge("build_info", "The release that is running.", "version").labels(VERSION).set(1)

    def reading(self, name: str, description: str, read: Callable[[], float]) -> None:
        """A gauge that is worked out when it is scraped."""
        self._gauge(name, description).set_function(read)

    def counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"nodefacts_{name}", description, labels, registry=self.registry)

    def _gauge(self, name: str, description: str, *labels: str) -> Gauge:
        return Gauge(f"nodefacts_{name}", description, labels, registry=self.registry)

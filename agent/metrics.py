"""A daemon's Prometheus metrics, computed at each scrape."""

from argparse import Namespace
from collections.abc import Callable, Iterable

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector


class _Computed(Collector):
    def __init__(self, compute: Callable[[], Iterable[Metric]]) -> None:
        self._compute = compute

    def collect(self) -> Iterable[Metric]:
        return self._compute()


def registry_of(compute: Callable[[], Iterable[Metric]]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Computed(compute))
    return registry


def serve_metrics(options: Namespace, compute: Callable[[], Iterable[Metric]]) -> None:
    """In the background, at `--address` and `--port`. Each scrape runs in a thread of its own."""
    start_http_server(options.port, options.address, registry_of(compute))

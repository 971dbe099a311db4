"""A daemon's Prometheus metrics, computed at each scrape."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

Values = Mapping[tuple[str, ...], float]
"""By a gauge's name and its labels' values."""


class _Computed(Collector):
    def __init__(self, compute: Callable[[], Iterable[Metric]]) -> None:
        self._compute = compute

    def collect(self) -> Iterable[Metric]:
        return self._compute()


class Gauges:
    """Those of a controller, which replaces all of their values at each step."""

    def __init__(self, **labels: Sequence[str]) -> None:
        """The labels of each, by its name after `kubespoke_`."""
        self._labels = labels
        self.values: Values = {}

    def collect(self) -> Iterator[Metric]:
        values = self.values
        for name, labels in self._labels.items():
            gauge = GaugeMetricFamily(f"kubespoke_{name}", name.replace("_", " "), labels=labels)
            for key in (key for key in values if key[0] == name):
                gauge.add_metric(key[1:], values[key])
            yield gauge


def registry_of(compute: Callable[[], Iterable[Metric]]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Computed(compute))
    return registry


def serve_metrics(options: Namespace, compute: Callable[[], Iterable[Metric]]) -> None:
    """In the background, at `--address` and `--port`. Each scrape runs in a thread of its own."""
    start_http_server(options.port, options.address, registry_of(compute))

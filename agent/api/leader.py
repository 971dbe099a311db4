"""How a controller runs on one API host at a time."""

from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from agent.api.attempts import Attempts
from agent.api.lease import Lease
from agent.kubernetes import ClusterApi, connect
from agent.metrics import Gauges, serve_metrics


async def lead(
    options: Namespace,
    name: str,
    gauges: Gauges,
    run: Callable[[ClusterApi, Attempts], Awaitable[None]],
) -> None:
    """`name` is that of its Lease. Each term is a new `run`, with its clocks at zero."""
    attempts = Attempts()

    def metrics() -> Iterator[Metric]:
        yield from gauges.collect()
        failing = f"{name.replace('-', '_')}_failing"
        yield GaugeMetricFamily(failing, "Its parts that fail", attempts.count())

    async def term() -> None:
        try:
            await run(api, attempts)
        finally:
            gauges.values = {}

    serve_metrics(options, metrics)
    async with connect(options, name) as api:
        await Lease(api, name, options.address).lead(attempts, term)

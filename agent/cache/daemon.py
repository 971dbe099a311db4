"""Runs the watch cache: its API, its metrics port, and its watches on the API server."""

import asyncio
import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from aiohttp import web
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from agent.daemon import flags, run_daemon
from agent.kubernetes import cluster_api
from agent.metrics import registry_of
from agent.serving import SERVER_FLAGS
from agent.watch_cache.callers import Seats, TokenKeys
from agent.watch_cache.listening import listen, serve_cache
from agent.watch_cache.resource import Resource
from agent.watch_cache.server import Cache
from agent.watch_cache.upstream import TIMEOUT, Upstream
from infra.client_tls import from_files


async def main(options: Namespace) -> None:
    named = json.loads(Path(options.resources).read_bytes())
    cache = Cache(
        resources=[Resource(name=name, namespaces=where) for name, where in named.items()],
        keys=TokenKeys(options.audience),
        seats=Seats(total=options.readers, per_caller=options.readers_per_caller),
        stall_seconds=options.stall_seconds,
    )
    await serve_cache(cache, options)
    await listen(_health(cache), options.address, options.metrics_port, None)

    nlb = json.loads(Path(options.references).read_bytes())["balancer"]
    tls = from_files(options.trust, options.client_certificate, options.client_key)
    async with (
        cluster_api(f"https://{nlb}", tls, "kubespoke-cache", TIMEOUT) as client,
        asyncio.TaskGroup() as tasks,
    ):
        upstream = Upstream(client)
        tasks.create_task(upstream.follow_cluster(cache.keys, cache.version))
        for resource in cache.resources:
            tasks.create_task(upstream.follow(resource))


def _health(cache: Cache) -> web.Application:
    """Readiness for the NLB and metrics for the monitor, on one port that needs no credentials."""
    registry = registry_of(lambda: _metrics(cache))

    async def ready(_: web.Request) -> web.Response:
        if awaited := cache.awaited:
            return web.Response(status=503, text=f"waiting for {', '.join(awaited)}")
        return web.Response(text="ok")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), content_type="text/plain")

    app = web.Application()
    app.add_routes([web.get("/readyz", ready), web.get("/metrics", metrics)])
    return app


def _metrics(cache: Cache) -> Iterator[Metric]:
    stale = GaugeMetricFamily(
        "kubespoke_cache_stale_seconds", "Time with no watch on the API", labels=["resource"]
    )
    objects = GaugeMetricFamily("kubespoke_cache_objects", "Cached objects", labels=["resource"])
    sent = CounterMetricFamily(
        "kubespoke_cache_events_sent_total", "Events sent to watchers", labels=["resource"]
    )
    for resource in cache.resources:
        stale.add_metric([resource.name], resource.stale_seconds)
        objects.add_metric([resource.name], len(resource.store.items))
        sent.add_metric([resource.name], resource.fanout.events_sent)
    requests = CounterMetricFamily("kubespoke_cache_requests_total", "Responses", labels=["code"])
    # 429 is there from the start, so that the first refusals already show as an increase.
    for code in {429, *cache.answers}:
        requests.add_metric([str(code)], cache.answers[code])
    yield from (stale, objects, sent, requests)
    yield GaugeMetricFamily("kubespoke_cache_ready", "1 once it serves", int(not cache.awaited))
    yield GaugeMetricFamily("kubespoke_cache_readers", "Open watches and lists", cache.seats.taken)
    yield CounterMetricFamily(
        "kubespoke_cache_dropped_readers_total", "Clients dropped for not reading", cache.dropped
    )


if __name__ == "__main__":
    texts = ("trust", "references", "client_certificate", "client_key", "resources", "audience")
    numbers = ("metrics_port", "readers", "readers_per_caller", "stall_seconds")
    kinds: dict[str, type] = {**dict.fromkeys(texts, str), **dict.fromkeys(numbers, int)}
    run_daemon(main, flags(__doc__, **SERVER_FLAGS, **kinds))

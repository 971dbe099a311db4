"""Runs the watch cache: its API, its metrics port, and its watches on the API server."""

import asyncio
import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from aiohttp import web
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from agent.cache.for_nodes import NodesCache, node_resource
from agent.daemon import flags, run_daemon
from agent.kubernetes import WATCH_TIMEOUT, cluster_api
from agent.metrics import registry_of
from agent.serving import SERVER_FLAGS
from agent.watch_cache.callers import Seats, TokenKeys
from agent.watch_cache.listening import listen, serve_cache
from agent.watch_cache.resource import Resource
from agent.watch_cache.server import Cache
from agent.watch_cache.upstream import Upstream
from infra.client_tls import from_files
from infra.protocol.cache import NODES_PREFIX


async def main(options: Namespace) -> None:
    named = json.loads(Path(options.resources).read_bytes())
    cache = Cache(
        resources=[Resource(name=name, namespaces=where) for name, where in named.items()],
        keys=TokenKeys(options.audience),
        seats=Seats(total=options.readers, per_caller=options.readers_per_caller),
        stall_seconds=options.stall_seconds,
    )
    for_nodes = NodesCache(
        resources=list(map(node_resource, options.for_nodes.split(","))),
        keys=cache.keys,
        seats=cache.seats,
        stall_seconds=options.stall_seconds,
    )
    await serve_cache({NODES_PREFIX: for_nodes, "": cache}, options)
    await listen(_health(cache, for_nodes), options.address, options.metrics_port, None)

    nlb = json.loads(Path(options.references).read_bytes())["balancer"]
    tls = from_files(options.trust, options.client_certificate, options.client_key)
    async with (
        cluster_api(f"https://{nlb}", tls, "kubespoke-cache", WATCH_TIMEOUT) as client,
        asyncio.TaskGroup() as tasks,
    ):
        upstream = Upstream(client)
        tasks.create_task(upstream.follow_cluster(cache.keys, cache.version))
        tasks.create_task(for_nodes.send_heartbeats())
        for resource in (*cache.resources, *for_nodes.resources):
            tasks.create_task(upstream.follow(resource))


def _health(cache: Cache, for_nodes: Cache) -> web.Application:
    """Readiness for the NLB and metrics for the monitor, on one port that needs no credentials.

    Nodes can do without the cache, so readiness does not wait for their part. That needs the
    add-ons, and Auto Scaling would replace the replicas that waited for those.
    """
    registry = registry_of(lambda: _metrics(cache, for_nodes))

    async def ready(_: web.Request) -> web.Response:
        if awaited := cache.awaited:
            return web.Response(status=503, text=f"waiting for {', '.join(awaited)}")
        return web.Response(text="ok")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), content_type="text/plain")

    app = web.Application()
    app.add_routes([web.get("/readyz", ready), web.get("/metrics", metrics)])
    return app


def _metrics(cache: Cache, for_nodes: Cache) -> Iterator[Metric]:
    stale = GaugeMetricFamily(
        "kubespoke_cache_stale_seconds", "Time with no watch on the API", labels=["resource"]
    )
    objects = GaugeMetricFamily("kubespoke_cache_objects", "Cached objects", labels=["resource"])
    sent = CounterMetricFamily(
        "kubespoke_cache_events_sent_total", "Events sent to watchers", labels=["resource"]
    )
    named = {each.name: each for each in cache.resources}
    named |= {f"{each.name} for nodes": each for each in for_nodes.resources}
    for name, resource in named.items():
        stale.add_metric([name], resource.stale_seconds)
        objects.add_metric([name], len(resource.store.items))
        sent.add_metric([name], resource.fanout.events_sent)
    answers, dropped = cache.answers + for_nodes.answers, cache.dropped + for_nodes.dropped
    requests = CounterMetricFamily("kubespoke_cache_requests_total", "Responses", labels=["code"])
    # 429 is there from the start, so that the first refusals already show as an increase.
    for code in {429, *answers}:
        requests.add_metric([str(code)], answers[code])
    yield from (stale, objects, sent, requests)
    yield GaugeMetricFamily("kubespoke_cache_ready", "1 once it serves", int(not cache.awaited))
    yield GaugeMetricFamily("kubespoke_cache_readers", "Open watches and lists", cache.seats.taken)
    yield CounterMetricFamily(
        "kubespoke_cache_dropped_readers_total", "Clients dropped for not reading", dropped
    )


if __name__ == "__main__":
    files = ("trust", "references", "client_certificate", "client_key", "resources")
    texts = (*files, "for_nodes", "audience")
    numbers = ("metrics_port", "readers", "readers_per_caller", "stall_seconds")
    kinds: dict[str, type] = {**dict.fromkeys(texts, str), **dict.fromkeys(numbers, int)}
    run_daemon(main, flags(__doc__, **SERVER_FLAGS, **kinds))

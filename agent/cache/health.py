"""Readiness for the NLB and metrics for the monitor, on one port that needs no credentials."""

from collections.abc import Iterator

from aiohttp import web
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from agent.cache.server import Cache
from agent.metrics import registry_of


def application(cache: Cache) -> web.Application:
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

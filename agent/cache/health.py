"""Readiness for the load balancer and metrics for the monitor, neither of whom needs a secret."""

from collections.abc import Callable, Iterator, Mapping

from aiohttp import web

from agent.cache.resource import Resource
from agent.cache.server import Cache


def application(cache: Cache) -> web.Application:
    async def ready(_: web.Request) -> web.Response:
        if awaited := cache.awaited:
            return web.Response(status=503, text=f"waiting for {', '.join(awaited)}")
        return web.Response(text="ok")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(text="".join(_metrics(cache)))

    app = web.Application()
    app.add_routes([web.get("/readyz", ready), web.get("/metrics", metrics)])
    return app


def _metrics(cache: Cache) -> Iterator[str]:
    def each(read: Callable[[Resource], float]) -> dict[str, float]:
        return {f'{{resource="{one.name}"}}': read(one) for one in cache.resources}

    yield from _metric("ready", {"": not cache.awaited})
    yield from _metric("stale_seconds", each(lambda resource: resource.stale_seconds))
    yield from _metric("objects", each(lambda resource: len(resource.store.items)))
    yield from _metric("events_sent_total", each(lambda resource: resource.fanout.events_sent))
    yield from _metric("readers", {"": cache.seats.taken})
    yield from _metric("dropped_readers_total", {"": cache.dropped})
    # 429 is there from the start, so that the first refusals already show as an increase.
    codes = {code: cache.answers[code] for code in (429, *cache.answers)}
    yield from _metric("requests_total", {f'{{code="{code}"}}': n for code, n in codes.items()})


def _metric(name: str, samples: Mapping[str, float]) -> Iterator[str]:
    yield f"# TYPE kubespoke_cache_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
    for labels, value in samples.items():
        yield f"kubespoke_cache_{name}{labels} {float(value)}\n"

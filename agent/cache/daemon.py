"""The cache's process."""

import asyncio
import gc
import json
import ssl
from argparse import Namespace
from pathlib import Path

from aiohttp import web

from agent.cache import health
from agent.cache.callers import Seats, TokenKeys
from agent.cache.resource import Resource
from agent.cache.server import Cache
from agent.cache.upstream import TIMEOUT, Upstream
from agent.daemon import flags, run_daemon
from agent.kubernetes import cluster_api
from agent.serving import SERVER_FLAGS, use_small_buffers
from infra.client_tls import from_files


async def main(options: Namespace) -> None:
    use_small_buffers()
    # A full collection walks every watcher and object, and events wait meanwhile.
    gc.set_threshold(10_000, 20, 100)
    named = json.loads(Path(options.resources).read_bytes())
    cache = Cache(
        resources=[Resource(name=name, namespaces=where) for name, where in named.items()],
        keys=TokenKeys(options.audience),
        seats=Seats(total=options.readers, per_caller=options.readers_per_caller),
        stall_seconds=options.stall_seconds,
    )
    api = web.Application()
    api.router.add_route("*", "/{path:.*}", cache.answer)
    await _listen(api, options.address, options.port, _serving_tls(options))
    await _listen(health.application(cache), options.address, options.health_port, None)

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


def _serving_tls(options: Namespace) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(options.certificate, options.key)
    tls.load_verify_locations(options.trust)
    tls.verify_mode = ssl.CERT_OPTIONAL  # a pod shows a token
    tls.num_tickets = 0  # no client resumes, and each ticket costs a write
    return tls


async def _listen(
    app: web.Application, address: str, port: int, tls: ssl.SSLContext | None
) -> None:
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, keepalive_timeout=90)
    await runner.setup()
    await web.TCPSite(runner, address, port, ssl_context=tls, backlog=4096).start()


if __name__ == "__main__":
    texts = ("trust", "references", "client_certificate", "client_key", "resources", "audience")
    numbers = ("health_port", "readers", "readers_per_caller", "stall_seconds")
    kinds: dict[str, type] = {**dict.fromkeys(texts, str), **dict.fromkeys(numbers, int)}
    run_daemon(main, flags(__doc__, **SERVER_FLAGS, **kinds))

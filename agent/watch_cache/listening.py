"""The sockets of a cache, which are tuned for thousands of idle watchers."""

import gc
import ssl
from argparse import Namespace
from collections.abc import Mapping

from aiohttp import web

from agent.serving import use_small_buffers
from agent.watch_cache.server import Cache


async def serve_cache(caches: Mapping[str, Cache], options: Namespace) -> None:
    """Each under its prefix, of which the first that matches counts."""
    use_small_buffers()
    # A full collection walks every watcher and object, and events wait meanwhile.
    gc.set_threshold(10_000, 20, 100)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(options.certificate, options.key)
    tls.load_verify_locations(options.trust)
    tls.verify_mode = ssl.CERT_OPTIONAL  # a pod shows a token
    tls.num_tickets = 0  # no client resumes, and each ticket costs a write
    api = web.Application()
    for prefix, cache in caches.items():
        api.router.add_route("*", prefix + "/{path:.*}", cache.answer)
    await listen(api, options.address, options.port, tls)


async def listen(app: web.Application, address: str, port: int, tls: ssl.SSLContext | None) -> None:
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, keepalive_timeout=90)
    await runner.setup()
    await web.TCPSite(runner, address, port, ssl_context=tls, backlog=4096).start()

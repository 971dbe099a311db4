"""Passes kube-proxy's reads to the watch cache, and to the API server whatever that cannot take.

kube-proxy knows only one server. On the cache alone it could write no Event, and would hear of no
Service while the cache is down.
"""

from argparse import Namespace
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from pathlib import Path

from aiohttp import ClientConnectionResetError, ClientResponse, web

from agent.daemon import flags, run_daemon
from agent.kubernetes import WATCH_TIMEOUT, ApiError, ClusterApi, record_error
from agent.node.api import connect_by
from agent.serving import SERVER_FLAGS, serve, subject_of
from infra.keys.joining import KUBE_PROXY_USER
from infra.protocol.node import RELAY_UNIT

_API = web.AppKey("api", ClusterApi)


async def relay(request: web.Request) -> web.StreamResponse:
    # A pod on the host's network can reach this port, and people have certificates of the same CA.
    subject = dict(subject_of(request.get_extra_info("peercert")))
    if subject.get("commonName") != KUBE_PROXY_USER:
        raise web.HTTPForbidden(text="this port serves kube-proxy alone")
    headers = _only(request.headers, "Accept", "Content-Type", "User-Agent")
    response = web.StreamResponse(status=502)
    try:
        async with request.app[_API].send(
            request.method, request.path, request.query, headers=headers, data=await request.read()
        ) as reply:
            await _copy(reply, request, response)
    except ApiError as error:
        record_error(error)
    return response


async def _copy(reply: ClientResponse, request: web.Request, response: web.StreamResponse) -> None:
    """It ends quietly when kube-proxy hangs up, or that would count against the cache."""
    response.set_status(reply.status)
    response.headers.update(_only(reply.headers, "Content-Type", "Retry-After"))
    with suppress(ClientConnectionResetError):
        await response.prepare(request)
        async for chunk in reply.content.iter_any():
            await response.write(chunk)


def _only(headers: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: headers[name] for name in names if name in headers}


def main(options: Namespace) -> None:
    async def connected(app: web.Application) -> AsyncIterator[None]:
        async with connect_by(
            options.kubeconfig, RELAY_UNIT, WATCH_TIMEOUT, cached_lists=True
        ) as app[_API]:
            yield

    app = web.Application()
    app.cleanup_ctx.append(connected)
    app.router.add_route("*", "/{path:.*}", relay)
    # Its watches do not end by themselves, and kube-proxy resumes them.
    serve(app, options, clients=options.trust, drain_seconds=0.1)


if __name__ == "__main__":
    run_daemon(main, flags(__doc__, **SERVER_FLAGS, trust=str, kubeconfig=Path))

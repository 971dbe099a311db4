"""What operators may ask of a host. Whoever gets this far holds an operator's certificate."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from agent.channel import streams
from agent.channel.routes import Asked, Route, routes_of
from agent.channel.runner import Runner
from agent.daemon import record
from agent.serving import subject_of
from infra.errors import BadInputError, KubespokeError
from infra.protocol.channel import FOLLOW, FORMAT, MAX_BODY_BYTES, SHELL, TASKS


def application(role: str, units: Sequence[str], root: Path, address: str) -> web.Application:
    def handler(route: Route) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            data = await _body(request) if route.method == "POST" else dict(request.query)
            asked = Asked(root=root, address=address, data=data)
            answer = await asyncio.to_thread(route.answer, asked)
            return web.json_response({"format": FORMAT, **answer})

        return handle

    async def shell(request: web.Request) -> web.WebSocketResponse:
        return await streams.shell(request, _operator(request))

    app = web.Application(middlewares=[_accountable], client_max_size=MAX_BODY_BYTES)
    routes = [*routes_of(role, units), Route("POST", TASKS, Runner().answer)]
    app.add_routes(web.route(route.method, route.path, handler(route)) for route in routes)
    app.router.add_get(FOLLOW, streams.follow)
    app.router.add_get(SHELL, shell)
    return app


async def _body(request: web.Request) -> dict[str, Any]:
    try:
        body = await request.json()
    except (ValueError, RecursionError, web.HTTPRequestEntityTooLarge):
        body = None
    if not isinstance(body, dict):
        raise BadInputError(f"the body must be a JSON object of at most {MAX_BODY_BYTES} bytes")
    if "task" in body:
        record("ordered", operator=_operator(request), task=str(body["task"])[:80])
    return body


def _operator(request: web.Request) -> str | None:
    return dict(subject_of(request.get_extra_info("peercert", {}))).get("commonName")


@web.middleware
async def _accountable(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Records who asked for what, and tells them plainly what went wrong."""
    record("asked", operator=_operator(request), method=request.method, path=request.path_qs[:500])
    try:
        return await handler(request)
    except KubespokeError as error:
        status = 400 if isinstance(error, BadInputError) else 500
        return web.json_response({"format": FORMAT, "message": str(error)}, status=status)

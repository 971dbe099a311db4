"""What operators may ask of a host. Whoever gets this far holds an operator's certificate."""

import asyncio
from collections.abc import Sequence

from aiohttp import web
from aiohttp.typedefs import Handler

from agent.channel.journal import read_logs
from agent.channel.protocol import FORMAT, LOGS, LogQuery
from agent.serving import record
from infra.errors import BadInputError, KubespokeError


def application(units: Sequence[str]) -> web.Application:
    async def logs(request: web.Request) -> web.Response:
        query = LogQuery.parse(request.query)
        report = await asyncio.to_thread(read_logs, units, query)
        return web.json_response({"format": FORMAT, **report})

    app = web.Application(middlewares=[_accountable])
    app.add_routes([web.get(LOGS, logs)])
    return app


@web.middleware
async def _accountable(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Records who asked for what, and tells them plainly what went wrong."""
    subject = request.get_extra_info("peercert", {}).get("subject", ())
    operator = dict(pair for part in subject for pair in part).get("commonName")
    record("asked", operator=operator, method=request.method, path=request.path_qs[:500])
    try:
        return await handler(request)
    except KubespokeError as error:
        status = 400 if isinstance(error, BadInputError) else 500
        return web.json_response({"format": FORMAT, "message": str(error)}, status=status)

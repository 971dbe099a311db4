"""Runs the gang controller against this host's own API server, and serves its metrics."""

import asyncio
from argparse import Namespace

from agent.api.gangs.controller import Controller
from agent.daemon import LISTEN_FLAGS, flags, run_daemon
from agent.kubernetes import CLIENT_FLAGS, connect
from agent.metrics import serve_metrics


async def main(options: Namespace) -> None:
    async with connect(options, "kubespoke-gangs") as api:
        controller, loop = Controller(api), asyncio.get_running_loop()
        # On the loop, or a scrape's thread could see the pods in the middle of a change.
        serve_metrics(
            options, lambda: asyncio.run_coroutine_threadsafe(controller.metrics(), loop).result()
        )
        await controller.run()


run_daemon(main, flags(__doc__, **CLIENT_FLAGS, **LISTEN_FLAGS))

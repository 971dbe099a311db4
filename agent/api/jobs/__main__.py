"""Runs the job controller against this host's own API server."""

from argparse import Namespace

from agent.api.jobs.controller import Controller
from agent.daemon import flags, run_daemon
from agent.kubernetes import CLIENT_FLAGS, connect


async def main(options: Namespace) -> None:
    async with connect(options, "kubespoke-jobs") as api:
        await Controller(api, options.node_wait).run()


run_daemon(main, flags(__doc__, **CLIENT_FLAGS, node_wait=int))

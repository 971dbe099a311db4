"""Runs the queue controller against this host's own API server, on one API host at a time."""

from argparse import Namespace

from agent.api.attempts import Attempts
from agent.api.leader import lead
from agent.api.queues.controller import GAUGES, Controller
from agent.daemon import LISTEN_FLAGS, flags, run_daemon
from agent.kubernetes import CLIENT_FLAGS, ClusterApi
from infra.protocol.queues import QUEUES_LEASE


async def main(options: Namespace) -> None:
    async def run(api: ClusterApi, attempts: Attempts) -> None:
        await Controller(api, attempts, options.loan_timeout).run()

    await lead(options, QUEUES_LEASE, GAUGES, run)


run_daemon(main, flags(__doc__, **CLIENT_FLAGS, **LISTEN_FLAGS, loan_timeout=int))

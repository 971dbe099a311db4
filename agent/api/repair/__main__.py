"""Runs the repair controller against this host's own API server, on one API host at a time."""

from argparse import Namespace

from agent.api.attempts import Attempts
from agent.api.leader import lead
from agent.api.repair.controller import GAUGES, Controller
from agent.api.repair.decision import Timers
from agent.api.repair.instances import Instances
from agent.boot.aws import FEW_RETRIES, sign_in
from agent.daemon import LISTEN_FLAGS, flags, run_daemon
from agent.kubernetes import CLIENT_FLAGS, ClusterApi
from infra.protocol.repair import REPAIR_LEASE


async def main(options: Namespace) -> None:
    session = sign_in(options.region)
    instances = Instances(
        ec2=session.client("ec2", config=FEW_RETRIES),
        scaling=session.client("autoscaling", config=FEW_RETRIES),
    )
    timers = Timers(threshold=options.threshold, timeout=options.timeout, notice=options.notice)

    async def run(api: ClusterApi, attempts: Attempts) -> None:
        await Controller(api, instances, attempts, timers).run(options.interval)

    await lead(options, REPAIR_LEASE, GAUGES, run)


_NUMBERS = dict.fromkeys(("interval", "threshold", "timeout", "notice"), int)
run_daemon(main, flags(__doc__, **CLIENT_FLAGS, **LISTEN_FLAGS, region=str, **_NUMBERS))

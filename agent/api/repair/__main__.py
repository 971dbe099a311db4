"""Runs the repair controller against this host's own API server, on one API host at a time."""

import asyncio
from argparse import Namespace
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from agent.api.attempts import Attempts
from agent.api.lease import Lease
from agent.api.repair.controller import Controller
from agent.api.repair.decision import Timers
from agent.api.repair.instances import Instances
from agent.boot.aws import FEW_RETRIES, sign_in
from agent.daemon import LISTEN_FLAGS, flags, run_daemon
from agent.kubernetes import CLIENT_FLAGS, connect
from agent.metrics import serve_metrics
from infra.protocol.repair import REPAIR_LEASE

RENEW_SECONDS = 3
LEASE_SECONDS = 15


async def main(options: Namespace) -> None:
    session, attempts = sign_in(options.region), Attempts()
    instances = Instances(
        ec2=session.client("ec2", config=FEW_RETRIES),
        scaling=session.client("autoscaling", config=FEW_RETRIES),
    )
    timers = Timers(threshold=options.threshold, timeout=options.timeout, notice=options.notice)
    controller: Controller | None = None

    def metrics() -> Iterator[GaugeMetricFamily]:
        yield from controller.metrics() if controller else ()
        yield GaugeMetricFamily("kubespoke_repair_failing", "Its parts", attempts.count())

    serve_metrics(options, metrics)
    async with connect(options, REPAIR_LEASE) as api, asyncio.TaskGroup() as tasks:
        lease = Lease(api, REPAIR_LEASE, options.address, LEASE_SECONDS)
        running: asyncio.Task[None] | None = None

        async def leads() -> bool:
            try:
                async with asyncio.timeout(LEASE_SECONDS - RENEW_SECONDS):
                    return bool(await attempts.of("lease", lease.hold))
            except TimeoutError:
                return False

        while True:
            if not await leads():
                if running:
                    running.cancel()
                controller = running = None
                attempts.keep_only("lease")
            elif running is None:
                controller = Controller(api, instances, attempts, timers)
                running = tasks.create_task(controller.run(options.interval))
            await asyncio.sleep(RENEW_SECONDS)


_NUMBERS = dict.fromkeys(("interval", "threshold", "timeout", "notice"), int)
run_daemon(main, flags(__doc__, **CLIENT_FLAGS, **LISTEN_FLAGS, region=str, **_NUMBERS))

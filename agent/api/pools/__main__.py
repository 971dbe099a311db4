"""Runs the pool controller against this host's own API server, on one API host at a time."""

import asyncio
import json
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterator

from botocore.exceptions import BotoCoreError, ClientError
from prometheus_client.core import GaugeMetricFamily

from agent.api.lease import Lease
from agent.api.pools.blocks import Blocks
from agent.api.pools.topology import Topology
from agent.boot.aws import FEW_RETRIES, sign_in
from agent.daemon import LISTEN_FLAGS, flags, record, run_daemon
from agent.kubernetes import CLIENT_FLAGS, ApiError, connect
from agent.metrics import serve_metrics
from infra.errors import KubespokeError
from infra.protocol.capacity_blocks import POOLS_LEASE
from infra.release.bucket import Bucket


class Attempts:
    """One part's failure stops no other, and is logged once for as long as it lasts."""

    def __init__(self) -> None:
        self.failing: dict[str, Exception] = {}

    async def of(self, part: str, step: Callable[[], Awaitable[object]]) -> object:
        try:
            result = await step()
        except (KubespokeError, BotoCoreError, ClientError) as error:
            if str(self.failing.get(part)) != str(error):
                record("failed", part=part, why=str(error))
            self.failing[part] = error
            return None
        self.failing.pop(part, None)
        return result

    def count(self) -> int:
        """Without those that an outage of the API causes, which has alerts of its own."""
        errors = list(self.failing.values())
        return sum(not (isinstance(each, ApiError) and each.passing) for each in errors)


async def main(options: Namespace) -> None:
    session, attempts = sign_in(options.region), Attempts()
    ec2 = session.client("ec2", config=FEW_RETRIES)
    async with connect(options, POOLS_LEASE) as api:
        lease = Lease(api, POOLS_LEASE, options.address, 4 * options.interval)
        topology = Topology(api=api, ec2=ec2)
        blocks = Blocks(
            api=api,
            ec2=ec2,
            scaling=session.client("autoscaling", config=FEW_RETRIES),
            bucket=Bucket(session.client("s3", config=FEW_RETRIES), options.bucket),
            tags=json.loads(options.tags),
            notice=options.notice,
        )

        def metrics() -> Iterator[GaugeMetricFamily]:
            yield from blocks.metrics()
            failing = attempts.count()
            yield GaugeMetricFamily("kubespoke_pool_controller_failing", "Its parts", failing)

        serve_metrics(options, metrics)
        while True:
            if await attempts.of("lease", lease.hold):
                await attempts.of("blocks", blocks.step)
                await attempts.of("topology", topology.step)
            else:
                blocks.in_use = []
                attempts.failing = {k: v for k, v in attempts.failing.items() if k == "lease"}
            await asyncio.sleep(options.interval)


_FLAGS: dict[str, type] = {
    "region": str,
    "bucket": str,
    "tags": str,
    "interval": int,
    "notice": int,
}
run_daemon(main, flags(__doc__, **CLIENT_FLAGS, **LISTEN_FLAGS, **_FLAGS))

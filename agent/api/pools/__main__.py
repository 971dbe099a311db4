"""Runs the pool controller against this host's own API server, on one API host at a time."""

import asyncio
import json
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import count

from prometheus_client.core import GaugeMetricFamily

from agent.api.attempts import Attempts
from agent.api.lease import Lease
from agent.api.pools.blocks import Blocks
from agent.api.pools.notices import explain_waits
from agent.api.pools.topology import Topology
from agent.api.pools.unbooted import Unbooted
from agent.boot.aws import FEW_RETRIES, sign_in
from agent.daemon import LISTEN_FLAGS, flags, run_daemon
from agent.kubernetes import CLIENT_FLAGS, connect
from agent.metrics import serve_metrics
from infra.protocol.capacity_blocks import POOLS_LEASE
from infra.release.bucket import Bucket

_SELDOM = 4


async def main(options: Namespace) -> None:
    session, attempts = sign_in(options.region), Attempts()
    ec2, tags = session.client("ec2", config=FEW_RETRIES), json.loads(options.tags)
    scaling = session.client("autoscaling", config=FEW_RETRIES)
    async with connect(options, POOLS_LEASE) as api:
        lease = Lease(api, POOLS_LEASE, options.address, 4 * options.interval)
        topology = Topology(api=api, ec2=ec2)
        blocks = Blocks(
            api=api,
            ec2=ec2,
            scaling=scaling,
            bucket=Bucket(session.client("s3", config=FEW_RETRIES), options.bucket),
            tags=tags,
            notice=options.notice,
        )
        unbooted = Unbooted(
            api=api,
            ec2=ec2,
            scaling=scaling,
            tags=tags,
            timeout=options.boot_timeout,
            channel_port=options.channel_port,
        )

        def metrics() -> Iterator[GaugeMetricFamily]:
            yield from blocks.metrics()
            failing = attempts.count()
            yield GaugeMetricFamily("kubespoke_pool_controller_failing", "Its parts", failing)

        serve_metrics(options, metrics)
        for turn in count():
            if await attempts.of("lease", lease.hold):
                await attempts.of("blocks", blocks.step)
                await attempts.of("topology", topology.step)
                if turn % _SELDOM == 0:
                    await attempts.of("unbooted", unbooted.step)
                    await attempts.of("notices", partial(explain_waits, api))
            else:
                blocks.in_use = []
                attempts.keep_only("lease")
            await asyncio.sleep(options.interval)


_FLAGS: dict[str, type] = {
    "region": str,
    "bucket": str,
    "tags": str,
    "interval": int,
    "notice": int,
    "boot_timeout": int,
    "channel_port": int,
}
run_daemon(main, flags(__doc__, **CLIENT_FLAGS, **LISTEN_FLAGS, **_FLAGS))

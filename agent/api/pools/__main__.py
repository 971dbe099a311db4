"""Runs the pool controller against this host's own API server, on one API host at a time."""

import asyncio
import json
from argparse import Namespace
from functools import partial
from itertools import count

from agent.api.attempts import Attempts
from agent.api.leader import lead
from agent.api.pools.blocks import Blocks
from agent.api.pools.notices import explain_waits
from agent.api.pools.topology import Topology
from agent.api.pools.unbooted import Unbooted
from agent.boot.aws import FEW_RETRIES, sign_in
from agent.daemon import LISTEN_FLAGS, flags, run_daemon
from agent.kubernetes import CLIENT_FLAGS, ClusterApi
from agent.metrics import Gauges
from infra.protocol.capacity_blocks import POOLS_LEASE
from infra.release.bucket import Bucket

_RECLAIM = "capacity_block_reclaim_timestamp_seconds"
GAUGES = Gauges(**{_RECLAIM: ("block",)})

_SELDOM = 4


async def main(options: Namespace) -> None:
    session, tags = sign_in(options.region), json.loads(options.tags)
    ec2 = session.client("ec2", config=FEW_RETRIES)
    scaling = session.client("autoscaling", config=FEW_RETRIES)
    bucket = Bucket(session.client("s3", config=FEW_RETRIES), options.bucket)

    async def run(api: ClusterApi, attempts: Attempts) -> None:
        topology = Topology(api=api, ec2=ec2)
        blocks = Blocks(
            api=api, ec2=ec2, scaling=scaling, bucket=bucket, tags=tags, notice=options.notice
        )
        unbooted = Unbooted(
            api=api,
            ec2=ec2,
            scaling=scaling,
            tags=tags,
            timeout=options.boot_timeout,
            channel_port=options.channel_port,
        )
        for turn in count():
            await attempts.of("blocks", blocks.step)
            GAUGES.values = {(_RECLAIM, block.id): block.reclaim for block in blocks.in_use}
            await attempts.of("topology", topology.step)
            if turn % _SELDOM == 0:
                await attempts.of("unbooted", unbooted.step)
                await attempts.of("notices", partial(explain_waits, api))
            await asyncio.sleep(options.interval)

    await lead(options, POOLS_LEASE, GAUGES, run)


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

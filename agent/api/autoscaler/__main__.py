"""Runs the autoscaler against this host's own API server, on one API host at a time."""

import json
from argparse import Namespace
from pathlib import Path

from agent.api.attempts import Attempts
from agent.api.autoscaler.controller import GAUGES, Controller
from agent.api.autoscaler.groups import Groups
from agent.api.leader import lead
from agent.boot.aws import FEW_RETRIES, sign_in
from agent.daemon import LISTEN_FLAGS, flags, run_daemon
from agent.kubernetes import CLIENT_FLAGS, ClusterApi
from infra.protocol.shortages import AUTOSCALER_LEASE


async def main(options: Namespace) -> None:
    scaling = sign_in(options.region).client("autoscaling", config=FEW_RETRIES)
    groups = Groups(scaling=scaling, tags=json.loads(options.tags))

    async def run(api: ClusterApi, attempts: Attempts) -> None:
        await Controller(api, groups, attempts, options.audit_log).run(options.interval)

    await lead(options, AUTOSCALER_LEASE, GAUGES, run)


_FLAGS: dict[str, type] = {"region": str, "tags": str, "interval": int, "audit_log": Path}
run_daemon(main, flags(__doc__, **CLIENT_FLAGS, **LISTEN_FLAGS, **_FLAGS))

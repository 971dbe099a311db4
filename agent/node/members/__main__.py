"""Follows each job that has a pod on this node. With none, it makes no call to the API."""

import asyncio
from argparse import Namespace
from pathlib import Path

from agent.daemon import flags, run_daemon
from agent.node.api import connect_by
from agent.node.members.follower import Follower
from agent.node.members.pods import members_on
from infra.protocol.node import MEMBERS_UNIT

POLL_SECONDS = 0.25


async def main(options: Namespace) -> None:
    following: dict[str, tuple[Follower, asyncio.Task[None]]] = {}
    async with connect_by(options.kubeconfig, MEMBERS_UNIT) as api, asyncio.TaskGroup() as tasks:
        while True:
            pods = {pod.uid: pod for pod in members_on(options.root)}
            for uid in following.keys() - pods.keys():
                following.pop(uid)[1].cancel()
            for uid in pods.keys() - following.keys():
                follower = Follower(api, pods[uid])
                following[uid] = follower, tasks.create_task(follower.run())
            for follower, _ in following.values():
                follower.changed.set()
            await asyncio.sleep(POLL_SECONDS)


run_daemon(main, flags(__doc__, kubeconfig=Path, root=Path))

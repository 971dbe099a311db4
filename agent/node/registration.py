"""Restarts a kubelet whose Node is gone, since a kubelet registers only as it starts.

The kubelet already watches its Node, and logs every 10 s that it is missing. So this follows the
journal, and calls the API only after such a line.
"""

import os
import random
import re
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

from agent.daemon import flags, record, run_daemon
from infra.errors import KubespokeError
from infra.protocol.node import REGISTRATION_UNIT, kubeconfig_file

JITTER_SECONDS = 5.0
"""Short, since Kubernetes deletes the pods of a Node that has been gone for 40 s."""
PAUSE_SECONDS = 10.0
ANSWER_SECONDS = 10

# Only a kubelet that has registered logs this, so one that is still trying is left to it.
_MISSING = re.compile(rb"Error updating node status.* not found")
_FOLLOW = ("journalctl", "--follow", "--lines=0", "--all", "--output=cat", "--unit=kubelet")


def attend(node: str, kubeconfig: Path) -> str:
    """Waits for the kubelet's next complaint, and says what came of it."""
    _await_complaint()
    time.sleep(random.uniform(0, JITTER_SECONDS))  # a restore can lose thousands of Nodes at once
    # These bring in boto3 and aiohttp, on which an idle node must spend no memory.
    import asyncio

    from agent.boot.host import run
    from agent.node.metadata import metadata

    try:
        if metadata("autoscaling/target-lifecycle-state") == "Terminated":
            return f"{node} is being terminated, so it does not register again"
        if asyncio.run(asyncio.wait_for(_exists(node, kubeconfig), ANSWER_SECONDS)):
            return f"the API has the Node {node}, so the kubelet runs on"
        run("systemctl", "try-restart", "kubelet")
    except (KubespokeError, OSError) as error:
        return f"cannot register {node} again yet: {str(error) or 'no answer'}"
    return f"the Node {node} was gone, so the kubelet was restarted to register it"


def _await_complaint() -> None:
    """From the journal's end, so that lines from before a restart cause no second one."""
    with subprocess.Popen(_FOLLOW, stdout=subprocess.PIPE) as journal:
        assert journal.stdout
        complained = any(map(_MISSING.search, journal.stdout))
        journal.kill()
    if not complained:
        sys.exit("journalctl has stopped following the kubelet")


async def _exists(node: str, kubeconfig: Path) -> bool:
    from agent.kubernetes import NODES
    from agent.node.api import connect_by

    async with connect_by(kubeconfig, REGISTRATION_UNIT) as api:
        return await api.if_there(f"{NODES}/{node}") is not None


def main(options: Namespace) -> None:
    record("registration", message=attend(options.node, Path(kubeconfig_file("kubelet"))))
    time.sleep(PAUSE_SECONDS)
    # Starting afresh gives back the memory of what `attend` imported.
    os.execv(sys.executable, sys.orig_argv)


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("node")
    run_daemon(main, parser)

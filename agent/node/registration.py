"""Restarts a kubelet whose Node is gone, since a kubelet registers only as it starts.

The kubelet already watches its Node, and logs every 10 s that it is missing. So this follows the
journal, and calls the API only after such a line.
"""

import json
import random
import re
import ssl
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

from infra.errors import KubespokeError
from infra.protocol.node import kubeconfig_file

JITTER_SECONDS = 5.0
"""Short, since Kubernetes deletes the pods of a Node that has been gone for 40 s."""
PAUSE_SECONDS = 10.0

# Only a kubelet that has registered logs this, so one that is still trying is left to it.
_MISSING = re.compile(rb"Error updating node status.* not found")
_FOLLOW = ("journalctl", "--follow", "--lines=0", "--all", "--output=cat", "--unit=kubelet")


def attend(node: str, kubeconfig: Path) -> str:
    """Waits for the kubelet's next complaint, and says what came of it."""
    _await_complaint()
    time.sleep(random.uniform(0, JITTER_SECONDS))  # a restore can lose thousands of Nodes at once
    # They bring in boto3, which an idle node need not hold.
    from agent.boot.host import run
    from agent.node.metadata import metadata

    try:
        if metadata("autoscaling/target-lifecycle-state") == "Terminated":
            return f"{node} is being terminated, so it does not register again"
        if (status := _status_of(node, kubeconfig)) != 404:
            return f"the API answered {status} for the Node {node}, so the kubelet runs on"
        run("systemctl", "try-restart", "kubelet")
    except (KubespokeError, OSError, HTTPException) as error:
        return f"cannot register {node} again yet: {error}"
    return f"the Node {node} was gone, so the kubelet was restarted to register it"


def _await_complaint() -> None:
    """From the journal's end, so that lines from before a restart cause no second one."""
    with subprocess.Popen(_FOLLOW, stdout=subprocess.PIPE) as journal:
        assert journal.stdout
        complained = any(map(_MISSING.search, journal.stdout))
        journal.kill()
    if not complained:
        sys.exit("journalctl has stopped following the kubelet")


def _status_of(node: str, kubeconfig: Path) -> int:
    config = json.loads(kubeconfig.read_bytes())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
    tls.load_cert_chain(user["client-certificate"], user["client-key"])
    server = urlsplit(cluster["server"]).netloc
    with closing(HTTPSConnection(server, timeout=10, context=tls)) as connection:
        connection.request("GET", f"/api/v1/nodes/{node}")
        return connection.getresponse().status


if __name__ == "__main__":
    while True:
        print(attend(sys.argv[1], Path(kubeconfig_file("kubelet"))), flush=True)
        time.sleep(PAUSE_SECONDS)

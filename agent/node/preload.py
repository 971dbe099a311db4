"""Pulls a pool's images before a pod asks for them."""

import subprocess
from collections.abc import Iterable

from botocore.exceptions import BotoCoreError, ClientError

from agent.boot.host import Host, wait_for
from agent.node import ecr
from agent.node.settings import REGISTRIES_DIRECTORY
from infra.errors import KubespokeError
from infra.plan.spec import PROGRAM_DIRECTORY

_PULL = (
    *(f"{PROGRAM_DIRECTORY}/ctr", "--namespace=k8s.io", "images", "pull"),
    f"--hosts-dir={REGISTRIES_DIRECTORY}",
    "--label=io.cri-containerd.pinned=pinned",  # or the kubelet would collect it as unused
)


def preload(host: Host, images: Iterable[str]) -> None:
    """One try each. A pod can still pull its own, and thousands of nodes retrying would flood."""
    for image in images:
        wait_for(host.path("/run/containerd/containerd.sock"), 60)
        try:
            login = ecr.login(image)
        except (KubespokeError, BotoCoreError, ClientError) as error:
            print(f"cannot preload {image}: {error}")
            continue
        command = [*_PULL, *([f"--user={login}"] if login else []), image]
        pull = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        reason = pull.stderr.strip().rpartition("\n")[2]
        print(f"cannot preload {image}: {reason}" if pull.returncode else f"preloaded {image}")

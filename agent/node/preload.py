"""Pulls images before a pod asks for them: a pool's at boot, and on a spare those of its jobs."""

import base64
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from agent.boot.host import Host, wait_for
from agent.node import ecr
from agent.node.configs import as_toml
from infra.errors import KubespokeError
from infra.image_names import full_name
from infra.plan.spec import BINARY_DIRECTORY
from infra.protocol.node import REGISTRIES_DIRECTORY

_SOCKET = "/run/containerd/containerd.sock"
_FAILURES = (KubespokeError, BotoCoreError, ClientError, tomllib.TOMLDecodeError)
_PINNED = "--label=io.cri-containerd.pinned=pinned"
"""Without it, the kubelet may collect an image as unused."""


def preload(host: Host, images: Iterable[str]) -> None:
    """One try each. A pod can still pull its own, and thousands of nodes retrying would flood."""
    for image in images:
        wait_for(host.path(_SOCKET), 60)
        try:
            _pull(host, image, _PINNED)
            print(f"preloaded {image}")
        except _FAILURES as error:
            print(f"cannot preload {image}: {error}")


def _pull(host: Host, image: str, *flags: str) -> None:
    ctr = (str(host.path(f"{BINARY_DIRECTORY}/ctr")), f"--address={host.path(_SOCKET)}")
    with _hosts_directory(host, image) as directory:
        command = [
            *ctr,
            "--namespace=k8s.io",
            "images",
            "pull",
            *flags,
            f"--hosts-dir={directory}",
            image,
        ]
        pull = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if pull.returncode:
        raise KubespokeError(pull.stderr.strip().rpartition("\n")[2])


@contextmanager
def _hosts_directory(host: Host, image: str) -> Iterator[Path]:
    """The node's, or for ECR a private copy with the password.

    With `--user`, every process could read it, and ctr would give it to a mirror that asks.
    """
    shared, registry = host.path(REGISTRIES_DIRECTORY), image.partition("/")[0]
    if not (login := ecr.login(image)):
        yield shared
        return
    # Under /run, which is no disk.
    with tempfile.TemporaryDirectory(prefix="kubespoke-pull-", dir=host.path("/run")) as private:
        file = Path(private, registry, "hosts.toml")
        file.parent.mkdir()
        for name in (registry, "_default"):
            if (shared / name).is_dir():
                shutil.copytree(shared / name, file.parent, dirs_exist_ok=True)
                break
        config = tomllib.loads(file.read_text() if file.exists() else "")
        config.setdefault("host", {})  # containerd 1.7 refuses a file without it
        # The top-level headers go to the registry itself, and to none of its mirrors.
        basic = f"Basic {base64.b64encode(login.encode()).decode()}"
        config.setdefault("header", {})["authorization"] = basic
        file.write_text(as_toml(config))
        yield Path(private)


if __name__ == "__main__":
    try:
        _pull(Host.on_disk(Path("/"), ""), full_name(sys.argv[1]))
    except _FAILURES as error:
        sys.exit(str(error))

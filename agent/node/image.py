"""What a node's image brings with it."""

import json
from typing import Any

from agent.boot.host import Host, run
from infra.errors import KubespokeError
from infra.protocol.node import CRI_PLUGIN, OVERRIDES_DIRECTORY

NVIDIA_RUNTIME = "/usr/bin/nvidia-container-runtime"
_REAL_RESOLVERS = "/run/systemd/resolve/resolv.conf"


def overrides(host: Host, service: str) -> dict[str, Any]:
    file = host.path(f"{OVERRIDES_DIRECTORY}/{service}.json")
    try:
        return {**json.loads(file.read_bytes())} if file.exists() else {}
    except (ValueError, TypeError) as error:
        raise KubespokeError(f"{file} is not a JSON object ({error}); fix the image") from error


def resolver_file(host: Host) -> str:
    """Given systemd-resolved's stub on loopback, CoreDNS would forward to itself."""
    return _REAL_RESOLVERS if host.path(_REAL_RESOLVERS).exists() else "/etc/resolv.conf"


def gpu_runtime(host: Host, *, expected: bool) -> dict[str, Any]:
    """containerd's settings for NVIDIA's runtime, if the image has it."""
    if not host.path(NVIDIA_RUNTIME).exists():
        if expected:
            print(f"This node has GPUs, but its image has no {NVIDIA_RUNTIME}: pods get none")
        return {}
    options = {"BinaryName": NVIDIA_RUNTIME, "SystemdCgroup": True}
    nvidia = {"runtime_type": "io.containerd.runc.v2", "options": options}
    runtimes = {"default_runtime_name": "nvidia", "runtimes": {"nvidia": nvidia}}
    return {"plugins": {CRI_PLUGIN: {"containerd": runtimes}}}


def stop_docker(host: Host) -> None:
    """Deep Learning images run it, with a containerd that holds our socket."""
    vendors = host.path("/lib/systemd/system")
    ours = host.path("/etc/systemd/system/containerd.service")
    if (vendors / "docker.service").exists():
        run("systemctl", "disable", "--now", "docker.socket", "docker.service")
        # Docker leaves the host dropping all that it would forward, which is all pod traffic.
        run("iptables", "--policy", "FORWARD", "ACCEPT")
    if (vendors / "containerd.service").exists() and not ours.exists():
        run("systemctl", "disable", "--now", "containerd.service")

"""What a node's image brings with it."""

import json
from typing import Any

from agent.boot.host import Host, run
from infra.errors import KubespokeError
from infra.protocol.node import CRI_PLUGIN, OVERRIDES_DIRECTORY

NVIDIA_RUNTIME = "/usr/bin/nvidia-container-runtime"
NVIDIA_TOOLKIT = "/usr/bin/nvidia-ctk"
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


def gpu_runtime(host: Host) -> dict[str, Any]:
    """containerd's settings for NVIDIA's runtime, if the image has it.

    It is not the default, since it gives all GPUs to any image that sets NVIDIA_VISIBLE_DEVICES.
    """
    if not host.path(NVIDIA_RUNTIME).exists():
        return {}
    options = {"BinaryName": NVIDIA_RUNTIME, "SystemdCgroup": True}
    nvidia = {"runtime_type": "io.containerd.runc.v2", "options": options}
    return {"plugins": {CRI_PLUGIN: {"containerd": {"runtimes": {"nvidia": nvidia}}}}}


def create_gpu_devices(host: Host) -> None:
    """The driver makes them on first use, and CDI can hand out only those that exist."""
    if (toolkit := host.path(NVIDIA_TOOLKIT)).exists():
        run(toolkit, "system", "create-device-nodes", "--control-devices", "--load-kernel-modules")
    else:
        print(f"This node has GPUs, but its image has no {NVIDIA_TOOLKIT}: pods get none")


def stop_upgrades(host: Host) -> None:
    """An upgrade restarts services, and a new NVIDIA library no longer fits the loaded driver."""
    host.write("/etc/apt/apt.conf.d/99kubespoke", 'APT::Periodic::Enable "0";\n')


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

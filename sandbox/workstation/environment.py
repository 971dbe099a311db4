"""The environments that commands run in. The user's real accounts and clusters stay outside."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from sandbox.network.addresses import METADATA
from sandbox.state import State

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PRIVATE = ("AWS_", "PULUMI_", "TF_", "MOTO_", "BOTO_", "KUBECONFIG", "KUBERNETES_")


def scrubbed(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if not name.startswith(_PRIVATE) and not name.lower().endswith("_proxy")
    }


def operator_environment(
    callers: Mapping[str, str], settings: Mapping[str, str], state: State
) -> dict[str, str]:
    path = (state / "bin", Path(sys.prefix, "bin"), callers.get("PATH", os.defpath))
    return scrubbed(callers) | {"PATH": os.pathsep.join(map(str, path))} | dict(settings)


def host_endpoints(cloud: str) -> dict[str, str]:
    """All that sets a host here apart from one on AWS."""
    return {"AWS_ENDPOINT_URL": cloud, "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{METADATA}"}


def host_environment(callers: Mapping[str, str], cloud: str) -> dict[str, str]:
    login = {"PATH": SYSTEM_PATH, "HOME": "/root", "USER": "root", "LANG": "C.UTF-8"}
    return login | {"TERM": callers.get("TERM", "dumb")} | host_endpoints(cloud)

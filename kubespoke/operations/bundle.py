"""A support bundle: what someone else needs to find a cluster's fault, with no secret in it.

It takes only what is named here. So it has no Secret, ConfigMap or pod spec, and nothing that a
user's own script or a kubelet printed, since those may repeat a pod's variables.
"""

import io
import json
import re
import tarfile
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from typing import Any

from infra.aws.account import LiveAccount
from infra.errors import KubespokeError
from infra.fleet import Fleet
from infra.fleet.receivers.credentials import credentials_of
from infra.fleet.settings import settings_of
from infra.plan.addons import SYSTEM_NAMESPACE
from infra.plan.cluster import ClusterPlan, plan_cluster
from infra.plan.roles import CONTROL_PLANE
from infra.protocol.channel import LOGS, MAX_LINES, LogQuery
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.hosts import FleetHost, cluster_hosts
from kubespoke.operations.clients.kubernetes import api_errors, operator_api, path
from kubespoke.operations.status.asking import Inquiry
from kubespoke.operations.status.gathering import gather
from kubespoke.operations.status.judgement import judge
from kubespoke.operations.status.report import report

HIDDEN = "[hidden]"

_SCRIPTS = ("boot_script", "test")
_STATUS_SECONDS = 20
_CREDENTIALS = re.compile(
    r"""(?sx)
    -----BEGIN[ A-Z]*PRIVATE[ ]KEY-----.*?(-----END[ A-Z]*-----|$)
    | \beyJ[\w-]+\.[\w-]+\.[\w-]+  # a token
    | \bA[KS]IA[0-9A-Z]{16}\b
    | (?<=://)[^/\s@]+(?=@)  # a URL's password
    | (?i:(?<=token=)|(?<=signature=)|(?<=password=)|(?<=bearer[ ]))[^\s&"']+
    """
)


def collect(fleet: Fleet, text: str, cluster: str, note: Callable[[str], None]) -> bytes:
    """A gzipped tar. A part that cannot be had holds the reason."""
    plan, account = plan_cluster(fleet, cluster), LiveAccount.of(fleet)
    channels = Channels(account)
    parts: dict[str, Callable[[], object]] = {
        "kubespoke": lambda: {"version": version("kubespoke")},
        "settings": lambda: _without_scripts(json.loads(settings_of(text, cluster))),
        "status": lambda: report(judge(gather(account, plan, Inquiry(_STATUS_SECONDS)))),
        "nodes": partial(_rows, account, plan, path("nodes")),
        "system-pods": partial(_rows, account, plan, path("pods", SYSTEM_NAMESPACE)),
    }
    for host in cluster_hosts(account, plan.names, (role.name for role in CONTROL_PLANE)):
        parts[f"hosts/{host.role}-{host.id}"] = partial(_journal, channels, host)

    def read(name: str) -> object:
        try:
            return parts[name]()
        except KubespokeError as error:
            note(f"{name} is left out: {error}")
            return {"error": str(error)}

    receivers = plan.monitor.receivers.values()
    typed = [
        v for each in receivers for v in credentials_of(each.integrations(), plan.names).values()
    ]
    with ThreadPoolExecutor() as pool:
        found = dict(zip(parts, pool.map(read, parts), strict=True))
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, document in found.items():
            content = json.dumps(scrubbed(document, typed), indent=2).encode()
            entry = tarfile.TarInfo(f"{cluster}/{name}.json")
            entry.size, entry.mtime = len(content), time.time()
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def scrubbed(document: Any, known: Collection[str]) -> Any:
    """Without the `known` credentials, or any text that has the form of one."""
    if isinstance(document, dict):
        return {key: scrubbed(value, known) for key, value in document.items()}
    if isinstance(document, list | tuple):
        return [scrubbed(each, known) for each in document]
    if isinstance(document, str):
        for credential in known:
            document = document.replace(credential, HIDDEN)
        return _CREDENTIALS.sub(HIDDEN, document)
    return document


def _without_scripts(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {
        key: HIDDEN if key in _SCRIPTS and isinstance(value, str) else _without_scripts(value)
        for key, value in settings.items()
    }


def _rows(account: LiveAccount, plan: ClusterPlan, where: str) -> object:
    """What `kubectl get -o wide` shows."""
    with api_errors(f"list {where}"), operator_api(account, plan.names) as api:
        return list(api.rows(where, includeObject="None"))


def _journal(channels: Channels, host: FleetHost) -> object:
    answer = channels.to(host).ask(LOGS, LogQuery(lines=MAX_LINES).parameters())
    # The channel records the commands of operators' shells.
    shown = [
        each for each in answer["journal"] if not each["message"].startswith('{"event": "shell"')
    ]
    return {"name": host.name, "address": host.address, "units": answer["units"], "journal": shown}

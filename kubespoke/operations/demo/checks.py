"""The demo's checks. Each checks the running clusters, and says what it saw."""

import json
import secrets
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from infra.errors import KubespokeError
from infra.plan import ports
from infra.plan.cluster import ClusterPlan, EtcdPlan
from kubespoke.operations.demo.deploy import once_booted, ready_nodes
from kubespoke.operations.demo.shell import Shell

_KNOCK = """
import socket, sys
socket.setdefaulttimeout(2)
print("closed" if socket.socket().connect_ex((sys.argv[1], int(sys.argv[2]))) else "open", end="")
"""


def tour(plans: list[ClusterPlan], shell: Shell, *, reachable: bool) -> Iterator[str]:
    """`reachable` says that hosts run, and that the operator's machine has a way to them."""
    if reachable:
        for plan in plans:
            for check in (_ready, _members_healthy, _events_apart, _secrets_encrypted):
                yield f"{plan.name}: {once_booted(partial(check, plan, shell))}"
            yield once_booted(partial(ready_nodes, plan, shell))
        for source, target in pairwise(plans):
            yield _no_packets(source, target, shell)
    yield from _verified(shell, smoke=reachable)


def suggestions(plans: list[ClusterPlan], *, reachable: bool) -> list[str]:
    """Arguments of `kubespoke sandbox`."""
    stack = plans[-1].name if plans else "hub"
    ideas = [f"exec -- pulumi preview -s {stack}", "exec -- kubespoke verify"]
    if reachable and plans:
        member = plans[-1].names.tags(plans[-1].etcd.members[-1].name)["Name"]
        ideas += [
            f"exec -- kubectl --context {stack} get nodes",
            f"exec -- kubectl --context {stack} get pods --all-namespaces -o wide",
            f"exec -- kubespoke logs {member}",
            f"exec --on {member} -- etcdctl-local endpoint status --cluster -w table",
            f"fault reboot {member}",
            "hosts",
        ]
    return [*ideas, "down"]


def _verified(shell: Shell, *, smoke: bool) -> Iterator[str]:
    flag = "--smoke" if smoke else "--no-smoke"
    report = json.loads(shell.run("kubespoke", "verify", "--json", flag))
    for cluster, test in report.get("smoke", {}).items():
        seen = {each["name"]: each["detail"] for each in test["checks"]}
        if "dns" in seen:
            yield f"{cluster}: a new pod: {seen['pod']}; {seen['pod-network']}, {seen['dns']}"
    paths = sum(map(len, report["matrix"].values()))
    yield (
        f"kubespoke verify: the hub reaches {len(report['clusters'])} clusters, "
        f"and all {paths} paths between them are closed"
    )


def _no_packets(source: ClusterPlan, target: ClusterPlan, shell: Shell) -> str:
    address = str(target.etcd.members[0].address)
    knock = ("python3", "-c", _KNOCK, address, str(ports.AGENT))
    from_hub, from_spoke = shell.run(*knock), shell.run(*knock, on=_first_member(source.etcd))
    if (from_hub, from_spoke) != ("open", "closed"):
        raise KubespokeError(
            f"{address}:{ports.AGENT} of {target.name} should be open to the hub alone, "
            f"but is {from_hub} to the hub and {from_spoke} to {source.name}"
        )
    return f"real packets reach a host of {target.name} from the VPN, and not from {source.name}"


def _ready(plan: ClusterPlan, shell: Shell) -> str:
    answer = shell.kubectl(plan.name, "get", "--raw", "/readyz").strip()
    return f"/readyz answers {answer} through the load balancer"


def _members_healthy(plan: ClusterPlan, shell: Shell) -> str:
    healthy = [
        _etcdctl(shell, etcd, "endpoint", "health", "--cluster").count("is healthy")
        for etcd in (plan.etcd, plan.events_etcd)
    ]
    return f"healthy members: {healthy[0]} of etcd, {healthy[1]} of the events etcd"


def _events_apart(plan: ClusterPlan, shell: Shell) -> str:
    name = f"tour-{secrets.token_hex(4)}"
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name},
        "involvedObject": {"kind": "Service", "namespace": "default", "name": "kubernetes"},
    }
    shell.kubectl(plan.name, "create", "--validate=false", "-f", "-", stdin=json.dumps(event))
    try:
        main, events = (
            _etcdctl(shell, etcd, "get", f"/registry/events/default/{name}")
            for etcd in (plan.etcd, plan.events_etcd)
        )
    finally:
        shell.kubectl(plan.name, "delete", "event", name)
    if main or not events:
        raise KubespokeError(f"{plan.name}: a new Event was not in the events etcd alone")
    return "a new Event is in the events etcd, and not in the main one"


def _secrets_encrypted(plan: ClusterPlan, shell: Shell) -> str:
    name, value = f"tour-{secrets.token_hex(4)}", secrets.token_hex(16)
    shell.kubectl(plan.name, "create", "secret", "generic", name, f"--from-literal=key={value}")
    try:
        stored = _etcdctl(shell, plan.etcd, "get", f"/registry/secrets/default/{name}")
    finally:
        shell.kubectl(plan.name, "delete", "secret", name)
    if value in stored or "k8s:enc:" not in stored:
        raise KubespokeError(f"{plan.name}: a new Secret was not encrypted in etcd")
    return "a new Secret is encrypted in etcd"


def _etcdctl(shell: Shell, etcd: EtcdPlan, *arguments: str) -> str:
    return shell.run("etcdctl-local", *arguments, on=_first_member(etcd))


def _first_member(etcd: EtcdPlan) -> str:
    return str(etcd.members[0].address)

"""`kubespoke node`: nodes' health, and each step of a repair by hand."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from infra.errors import BadInputError
from kubespoke.cli.options import ClusterArgument, FleetOption, JsonOption, YesOption
from kubespoke.cli.table import table

if TYPE_CHECKING:
    from infra.plan.cluster import ClusterPlan
    from kubespoke.operations.clients.kubernetes import Kubernetes

app = typer.Typer(help="See nodes' health, and repair them by hand.", no_args_is_help=True)

NodeId = Annotated[str, typer.Argument(metavar="ID", help="The node's instance id.")]
AnyNode = Annotated[str | None, typer.Argument(metavar="ID", help="Default: every node.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Return once it has begun.")]

_LISTED = ("id", "pool", "state", "reason")
_HISTORY = ("time", "node", "pool", "state", "reason", "message")


@app.command("list")
def list_nodes(
    cluster: ClusterArgument,
    node: AnyNode = None,
    pool: Annotated[str | None, typer.Option(help="Default: every pool.")] = None,
    as_json: JsonOption = False,
    file: FleetOption = None,
) -> None:
    """List nodes with their states, and why any is out of service."""
    from kubespoke.operations.pools.repair import listing

    with _api(file, cluster, pool) as (_, api):
        nodes = listing(api, pool, node)
    print(
        json.dumps(nodes, indent=2) if as_json else table(_columns(_LISTED), nodes) or "No nodes."
    )


@app.command()
def history(
    cluster: ClusterArgument,
    node: AnyNode = None,
    as_json: JsonOption = False,
    file: FleetOption = None,
) -> None:
    """Show faults and repairs, also of nodes that are gone."""
    from kubespoke.operations.pools import repair

    with _api(file, cluster) as (_, api):
        events = list(repair.history(api, node))
    text = table(_columns(_HISTORY), events) or "No fault or repair is on record."
    print(json.dumps(events, indent=2) if as_json else text)


@app.command("drain", help="Move a node's work off it, and keep it out of service until `test`.")
@app.command("reboot", help="Drain a node, reboot it, test it, and put it back in service.")
@app.command("replace", help="Drain a node and terminate it. Its pool launches another.")
def take_out(
    invocation: typer.Context,
    cluster: ClusterArgument,
    node: NodeId,
    yes: YesOption = False,
    no_wait: NoWait = False,
    file: FleetOption = None,
) -> None:
    verb = str(invocation.info_name)
    with _api(file, cluster) as (plan, api):
        work = _work_on(api, node)
        if not yes and (work or verb == "replace"):
            ending = f", which ends {', '.join(work)}" if work else ""
            typer.confirm(f"{verb.capitalize()} {node}{ending}?", abort=True)
        _ask(plan, api, node, verb, wait=not no_wait)


@app.command("test")
def try_out(
    cluster: ClusterArgument, node: NodeId, no_wait: NoWait = False, file: FleetOption = None
) -> None:
    """Test an idle or a drained node, and put it in service if it passes. Exits 1 if not."""
    with _api(file, cluster) as (plan, api):
        if work := _work_on(api, node):
            raise BadInputError(
                f"{node} runs {', '.join(work)}, which a test would disturb; "
                f"first run `kubespoke node drain {cluster} {node}`"
            )
        _ask(plan, api, node, "test", wait=not no_wait)


def _work_on(api: Kubernetes, node: str) -> list[str]:
    from infra.protocol.objects import ADDON_NAMESPACES
    from kubespoke.operations.pools.nodes import Nodes
    from kubespoke.operations.pools.repair import find

    find(api, node)
    pods = (pod for pod in Nodes(api).pods(node) if pod.namespace not in ADDON_NAMESPACES)
    return [f"{pod.namespace}/{pod.name}" for pod in pods]


def _ask(plan: ClusterPlan, api: Kubernetes, node: str, verb: str, *, wait: bool) -> None:
    from infra.plan.timers import TIMERS
    from infra.protocol.repair import Request
    from kubespoke.operations.pools import repair

    repair.request(api, node, Request(verb))
    if wait:
        seconds = 3 * TIMERS[plan.timers].repair_timeout
        repair.follow(api, node, seconds, lambda line: print(line, flush=True))
    else:
        print(f"It has begun. `kubespoke node list {plan.name} {node}` shows how far it is.")


@contextmanager
def _api(
    file: Path | None, cluster: str, pool: str | None = None
) -> Iterator[tuple[ClusterPlan, Kubernetes]]:
    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from kubespoke.operations.clients.kubernetes import operator_api
    from kubespoke.operations.pools.choice import chosen_pools

    fleet = load_fleet(file)
    plan, _ = chosen_pools(fleet, cluster, pool)[0]
    with operator_api(LiveAccount.of(fleet), plan.names) as api:
        yield plan, api


def _columns(keys: tuple[str, ...]) -> dict[str, str]:
    return {key.upper(): f"{{{key}}}" for key in keys}

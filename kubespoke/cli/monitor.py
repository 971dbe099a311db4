import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kubespoke.cli.escaping import escaped
from kubespoke.cli.options import ClusterArgument, FleetOption, JsonOption, parse_duration

if TYPE_CHECKING:
    from infra.aws.account import LiveAccount
    from infra.plan.cluster import ClusterPlan

app = typer.Typer(help="Read a cluster's metrics, and manage its alerts.", no_args_is_help=True)

AlertArgument = Annotated[str, typer.Argument(help="Its name, such as EtcdMemberDown.")]
HostOption = Annotated[
    str | None,
    typer.Option("--on", metavar="HOST", help="Only for this instance id or etcd member."),
]


@app.command()
def query(
    cluster: ClusterArgument,
    expression: Annotated[str, typer.Argument(help="PromQL.")],
    file: FleetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the present value of each series of a query. It works while the API is down."""
    from kubespoke.operations.clients.prometheus import metrics_of

    plan = _plan(file, cluster)
    metrics = metrics_of(_account(plan), plan.names)
    samples = metrics.query(expression)
    if why := metrics.why_stale():
        print(f"the monitor's values are not current: {escaped(why)}", file=sys.stderr)
    if as_json:
        # JSON has no NaN, which a division by zero gives.
        plain = json.loads(json.dumps(list(map(asdict, samples))), parse_constant=lambda _: None)
        print(json.dumps({"samples": plain}, indent=2))
        return
    for sample in samples:
        labels = dict(sample.labels)
        print(f"{sample.value:<12.6g} {labels.pop('__name__', '')}{_labels(labels)}")
    if not samples:
        print("no series")


@app.command()
def silence(
    cluster: ClusterArgument,
    alert: AlertArgument,
    why: Annotated[str, typer.Option(help="For whoever finds the silence.")],
    duration: Annotated[str, typer.Option("--for", metavar="TIME", help="1m to 30d.")] = "2h",
    host: HostOption = None,
    file: FleetOption = None,
) -> None:
    """Keep an alert from the topic and the receivers for a while."""
    from kubespoke.operations.monitor import silence_labels

    plan = _plan(file, cluster)
    labels = silence_labels(plan, alert, host)
    seconds = parse_duration("--for", duration, least="1m", most="30d")
    _show(_silences(plan, {"labels": labels, "seconds": seconds, "why": why}))


@app.command()
def unsilence(
    cluster: ClusterArgument,
    alert: AlertArgument,
    host: HostOption = None,
    file: FleetOption = None,
) -> None:
    """End a silence now."""
    from kubespoke.operations.monitor import silence_labels

    plan = _plan(file, cluster)
    _show(_silences(plan, {"labels": silence_labels(plan, alert, host), "seconds": 0}))


@app.command()
def silences(
    cluster: ClusterArgument, file: FleetOption = None, as_json: JsonOption = False
) -> None:
    """List the silences in force."""
    _show(_silences(_plan(file, cluster)), as_json=as_json)


@app.command()
def reload(cluster: ClusterArgument, file: FleetOption = None) -> None:
    """Have the monitor read its receivers' secrets again."""
    from kubespoke.operations.clients.agent import Channels
    from kubespoke.operations.clients.prometheus import find_monitor

    plan = _plan(file, cluster)
    account = _account(plan)
    Channels(account).run(find_monitor(account, plan.names), "set-up-receivers")
    print(f"{cluster}: every receiver is set up")


@app.command()
def grafana(
    directory: Annotated[Path, typer.Argument(help="Where the files go.")],
    clusters: Annotated[
        list[str] | None, typer.Argument(metavar="CLUSTER", help="Default: every cluster.")
    ] = None,
    days: Annotated[int, typer.Option(min=1, max=365, help="How long its certificates last.")] = 90,
    file: FleetOption = None,
) -> None:
    """Write the dashboard, and a data source with a read-only certificate for each cluster."""
    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from kubespoke.operations.monitor import write_grafana

    fleet = load_fleet(file)
    plans = [plan_cluster(fleet, name) for name in clusters or fleet.clusters]
    for path in write_grafana(LiveAccount.of(fleet), plans, directory, days):
        print(f"wrote {path}")


def _plan(file: Path | None, cluster: str) -> "ClusterPlan":
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster

    return plan_cluster(load_fleet(file), cluster)


def _account(plan: "ClusterPlan") -> "LiveAccount":
    from infra.aws.account import LiveAccount

    return LiveAccount.of(plan)


def _silences(plan: "ClusterPlan", change: dict[str, Any] | None = None) -> dict[str, Any]:
    from infra.protocol.monitor import SILENCES
    from kubespoke.operations.clients.agent import channel_to
    from kubespoke.operations.clients.credentials.cas import operator_name
    from kubespoke.operations.clients.prometheus import find_monitor

    account = _account(plan)
    body = change and change | {"by": operator_name(account)}
    return channel_to(account, find_monitor(account, plan.names)).ask(SILENCES, body=body)


def _show(report: dict[str, Any], *, as_json: bool = False) -> None:
    lines = [
        f"{_labels(each['labels'])} until {each['until']}, by {each['by']!r}: {each['why']!r}"
        for each in report["silences"]
    ]
    print(json.dumps(report, indent=2) if as_json else "\n".join(lines) or "nothing is silenced")


def _labels(labels: dict[str, str]) -> str:
    # Quoted, since anyone can get a name into a label, and must not steer the terminal with it.
    return "{" + ", ".join(f"{name}={json.dumps(value)}" for name, value in labels.items()) + "}"

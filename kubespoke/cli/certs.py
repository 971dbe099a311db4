"""`kubespoke certs`: what hosts serve, and the rotation of keys."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from infra.keys.names import CLUSTER_KEYS
from infra.keys.ring import Stage
from kubespoke.cli.options import ClusterArgument, FleetOption, JsonOption, YesOption
from kubespoke.cli.table import table

_KEYS = {
    "KEY": "{name}",
    "ID": "{key}",
    "STATE": "{state}",
    "STAGE": "{stage}",
    "EXPIRES": "{expires:.10}",
    "PROBLEM": "{problem}",
}
_CERTIFICATES = {
    "HOST": "{host}",
    "ROLE": "{role}",
    "NAME": "{name}",
    "PORT": "{port}",
    "CA": "{authority}",
    "ID": "{key}",
    "EXPIRES": "{expires:.10}",
    "PROBLEM": "{problem}",
}
_NODES_SHOWN = 5


class _ListByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.commands, "--help")
        return super().parse_args(ctx, args if named else ["list", *args])


app = typer.Typer(cls=_ListByDefault, help="List certificates (the default), or rotate a key.")


@app.command("list")
def list_(
    cluster: Annotated[str | None, typer.Argument(help="Default: every cluster.")] = None,
    file: FleetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show each key, what each host really serves, and when it expires."""
    from rich.console import Console

    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from kubespoke.operations.certs.listing import list_certificates

    fleet = load_fleet(file)
    plans = [plan_cluster(fleet, name) for name in ([cluster] if cluster else fleet.clusters)]
    account = LiveAccount.of(fleet)
    with Console(stderr=True).status("") as status:
        reports = {p.name: list_certificates(account, p.names, status.update) for p in plans}
    ok = all(report["ok"] for report in reports.values())
    text = "\n\n".join(_text(name, report) for name, report in reports.items())
    print(json.dumps({"ok": ok, "clusters": reports}, indent=2) if as_json else text)
    if not ok:
        raise typer.Exit(1)


@app.command()
def rotate(
    cluster: ClusterArgument,
    key: Annotated[str, typer.Argument(help=f"One of {', '.join(CLUSTER_KEYS)}.")],
    stage: Annotated[
        Stage,
        typer.Argument(
            help="trust, then use, then drop. To go back, name the one before, or cancel."
        ),
    ],
    yes: YesOption = False,
    file: FleetOption = None,
) -> None:
    """Take a key through one stage of its rotation. If interrupted, run it again."""
    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from kubespoke.cli.console import reporting
    from kubespoke.operations.certs.explanation import afterwards, explain
    from kubespoke.operations.certs.rotation import Rotation, rotating

    plan = plan_cluster(load_fleet(file), cluster)
    account = LiveAccount.of(plan)
    with rotating(account, plan, key, stage) as (keyring, lock):
        print("\n".join(explain(plan, key, keyring.ring(key), stage)), flush=True)
        if not yes:
            typer.confirm(f"Take {key} of {cluster} to the stage {stage}?", abort=True)
        with reporting() as reporter:
            Rotation(account, plan, key, keyring, lock, reporter).move_to(stage)
    print(f"{key} of {cluster} is at the stage {stage}.")
    for line in afterwards(plan, key, keyring.ring(key), stage):
        print(line)


def _text(cluster: str, report: dict[str, Any]) -> str:
    """Of thousands of nodes, it shows those with a problem and the next few to expire."""
    rows = report["certificates"]
    nodes = sorted((r for r in rows if r["role"] == "node"), key=lambda r: r["expires"] or "")
    hidden = set(list(dict.fromkeys(row["host"] for row in nodes))[_NODES_SHOWN:])
    hidden -= {row["host"] for row in nodes if row["problem"]}
    shown = table(_CERTIFICATES, _blanked(row for row in rows if row["host"] not in hidden))
    more = f"\nand {len(hidden)} more nodes, all well; --json lists them" if hidden else ""
    keys = table(_KEYS, _blanked(report["keys"]))
    return f"{cluster}\n\n{keys}\n\n{shown or 'No host is running.'}{more}"


def _blanked(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{name: "-" if cell is None else cell for name, cell in row.items()} for row in rows]

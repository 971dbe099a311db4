"""`kubespoke etcd`: backups and repairs."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from infra.errors import BadInputError
from kubespoke.cli.options import ClusterArgument, FleetOption, JsonOption, YesOption
from kubespoke.cli.table import table

if TYPE_CHECKING:
    from infra.protocol.backups import Backup
    from kubespoke.operations.etcd.session import EtcdSession

app = typer.Typer(
    help="Back up and repair a cluster's etcd. An interrupted command can be run again.",
    no_args_is_help=True,
)

Downtime = Annotated[
    bool, typer.Option("--allow-downtime", help="Stop an etcd cluster's only member, if need be.")
]
_COLUMNS = {
    "NAME": "{name}",
    "MIB": "{mib:,.1f}",
    "REVISION": "{revision}",
    "KEYS": "{needs}",
    "HISTORY": "{history}",
}
_REPORT_FORMAT = 1


@app.command()
def backup(cluster: ClusterArgument, file: FleetOption = None, as_json: JsonOption = False) -> None:
    """Back the main etcd up now."""
    from kubespoke.operations.etcd.backups import back_up

    with _session(file, cluster, "backup", yes=True) as session:
        taken = back_up(session)
    said = f"Took and verified {taken.name}, of {taken.size / 2**20:,.1f} MiB."
    print(json.dumps(_report(taken), indent=2) if as_json else said)


@app.command()
def backups(
    cluster: ClusterArgument, file: FleetOption = None, as_json: JsonOption = False
) -> None:
    """List the backups, oldest first. A rebuild or a restore begins a new history."""
    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from infra.protocol.backups import histories
    from kubespoke.operations.etcd.backups import list_backups

    plan = plan_cluster(load_fleet(file), cluster)
    found: list[dict[str, Any]] = [
        _report(each) | {"history": number}
        for number, history in enumerate(
            histories(list_backups(LiveAccount.of(plan), plan.names)), 1
        )
        for each in history
    ]
    if as_json:
        print(json.dumps({"backups": found}, indent=2))
        return
    rows = (
        each
        | {"mib": each["size"] / 2**20, "needs": ",".join(chain(*each["keys"].values())) or "-"}
        for each in found
    )
    print(table(_COLUMNS, rows) or f"{cluster} has no backup yet.")


@app.command()
def restore(
    cluster: ClusterArgument,
    source: Annotated[
        str | None, typer.Argument(metavar="BACKUP|FILE", help="A backup's name, or a snapshot.")
    ] = None,
    latest: Annotated[bool, typer.Option("--latest", help="The newest backup.")] = False,
    missing_keys: Annotated[
        bool, typer.Option("--allow-missing-keys", help="Even if some Secrets cannot be read.")
    ] = False,
    yes: YesOption = False,
    file: FleetOption = None,
) -> None:
    """Take the main etcd back to a snapshot. Every later write is lost."""
    from kubespoke.operations.etcd.restore import restore

    if latest == (source is not None):
        raise BadInputError("give one of a backup's name, a file or --latest")
    with _session(file, cluster, "restore", yes=yes) as session:
        restored = restore(session, source, missing_keys=missing_keys)
    print(f"Restored {cluster} from {restored.name}.")


@app.command()
def replace(
    cluster: ClusterArgument,
    member: Annotated[str, typer.Argument(metavar="MEMBER", help="Such as etcd-1.")],
    discard_data: Annotated[
        bool, typer.Option("--discard-data", help="Set its data aside, and copy the others'.")
    ] = False,
    downtime: Downtime = False,
    yes: YesOption = False,
    file: FleetOption = None,
) -> None:
    """Give a member a new host, or new data if its own is lost."""
    from kubespoke.operations.etcd.replace import replace_member

    with _session(file, cluster, "replace", yes=yes) as session:
        etcd = replace_member(session, member, discard_data=discard_data, downtime=downtime)
    print(f"Replaced {member}. {len(etcd.healthy)} of {len(etcd.members)} members are healthy.")
    for other in etcd.members:
        if other.problem:
            print(f"  {other.name}: {other.problem}")


@app.command()
def roll(
    cluster: ClusterArgument,
    downtime: Downtime = False,
    yes: YesOption = False,
    file: FleetOption = None,
) -> None:
    """Bring both etcd clusters' members up to the fleet file, and join added ones."""
    from kubespoke.operations.etcd.roll import roll

    with _session(file, cluster, "roll", yes=yes) as session:
        changed = roll(session, downtime=downtime)
    print(f"Rolled {', '.join(changed)}." if changed else "Every member is up to date.")


@app.command()
def defrag(
    cluster: ClusterArgument,
    events: Annotated[bool, typer.Option("--events", help="The events etcd.")] = False,
    yes: YesOption = False,
    file: FleetOption = None,
) -> None:
    """Give free space back, and let a full etcd cluster take writes again."""
    from kubespoke.operations.etcd.defrag import defragment

    with _session(file, cluster, "defrag", yes=yes) as session:
        before, after = defragment(session, "events-etcd" if events else "etcd")
    print(f"Defragmented from {before / 2**20:,.1f} MiB to {after / 2**20:,.1f} MiB.")


@app.command()
def reset_events(
    cluster: ClusterArgument, yes: YesOption = False, file: FleetOption = None
) -> None:
    """Begin the events etcd anew, empty."""
    from kubespoke.operations.etcd.restore import reset_events

    with _session(file, cluster, "reset-events", yes=yes) as session:
        reset_events(session)
    print(f"The events etcd of {cluster} is empty and healthy.")


@contextmanager
def _session(file: Path | None, cluster: str, command: str, *, yes: bool) -> Iterator[EtcdSession]:
    from kubespoke.cli.console import reporting
    from kubespoke.operations.etcd.session import etcd_session

    def ask() -> None:
        if not yes:
            with reporter.paused():
                typer.confirm("Go on?", abort=True, err=True)

    with reporting("checking", stderr=True) as reporter:
        try:
            with etcd_session(file, cluster, f"etcd {command}", reporter, ask) as session:
                yield session
        except KeyboardInterrupt:
            print("Interrupted. Run the same command again to finish.", file=sys.stderr)
            raise


def _report(backup: Backup) -> dict[str, Any]:
    from infra.protocol.backups import time_of

    return {"format": _REPORT_FORMAT, "taken": time_of(backup.name).isoformat(), **asdict(backup)}

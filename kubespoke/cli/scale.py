"""`kubespoke scale`: resize a pool, or replace its out-of-date nodes."""

from __future__ import annotations

import signal
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from infra.errors import BadInputError
from kubespoke.cli.options import FleetOption
from kubespoke.cli.status_text import printable
from kubespoke.cli.table import table

if TYPE_CHECKING:
    from infra.protocol.pools import Pod

_SHOWN = 20


def scale(
    cluster: Annotated[
        str | None, typer.Argument(help="Default: every cluster, for --refresh.")
    ] = None,
    pool: Annotated[str | None, typer.Argument(help="Default: every pool, for --refresh.")] = None,
    nodes: Annotated[int | None, typer.Argument(metavar="N", help="The pool's new size.")] = None,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Replace out-of-date nodes as they fall idle.")
    ] = False,
    no_wait: Annotated[
        bool, typer.Option("--no-wait", help="With --refresh: leave the nodes that are busy now.")
    ] = False,
    step: Annotated[int, typer.Option(min=1, max=1000, help="How many may join at a time.")] = 100,
    patience: Annotated[
        int, typer.Option(min=0, metavar="SECONDS", help="Give up after so long without progress.")
    ] = 1200,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="End running pods unasked.")] = False,
    file: FleetOption = None,
) -> None:
    """Resize a pool at a pace that the API can take, sparing running pods."""
    if refresh and (nodes is not None or yes):
        raise BadInputError("--refresh keeps each pool's size and ends no job; drop N and --yes")
    if not refresh and (nodes is None or no_wait):
        raise BadInputError("give CLUSTER POOL N, or [CLUSTER [POOL]] --refresh [--no-wait]")

    from infra.fleet import load_fleet
    from kubespoke.operations.pools.choice import check_size, chosen_pools

    fleet = load_fleet(file)
    chosen = chosen_pools(fleet, cluster, pool)
    if nodes is not None:
        check_size(*chosen[0], nodes)

    from infra.aws.account import LiveAccount
    from kubespoke.operations.pools.pacing import pursue
    from kubespoke.operations.pools.scaler import Scaler

    account = LiveAccount.of(fleet)
    scalers = [Scaler.of(account, plan, each.name, _note, step) for plan, each in chosen]
    if nodes is None:
        goals = [scaler.refresh for scaler in scalers]
    else:
        goals = [scalers[0].towards(nodes, partial(_consent, yes))]
    # These too must unwind, which lifts the cordons.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, signal.default_int_handler)
    pursue(goals, _note, timeout=patience, outwait_pods=not no_wait)


def _note(line: str) -> None:
    print(printable(line), flush=True)


def _consent(yes: bool, pods: Sequence[Pod]) -> bool:
    columns = {"NODE": "{node}", "NAMESPACE": "{namespace}", "POD": "{name}"}
    print("No other node is idle. These pods would end:")
    print(table(columns, map(vars, pods[:_SHOWN])))
    if pods[_SHOWN:]:
        print(f"and {len(pods) - _SHOWN} more")
    try:
        return yes or typer.confirm("End them?")
    except typer.Abort:  # nobody is there to answer
        print()
        return False

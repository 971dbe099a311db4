"""`kubespoke rollout`: the fleet file, wave by wave."""

import os
import signal
import threading
from dataclasses import asdict
from typing import Annotated

import typer

from infra.errors import BadInputError
from kubespoke.cli.options import FleetOption, parse_duration

_STOPS = (signal.SIGINT, signal.SIGTERM)
_STOPPED = 130


def _flag(name: str, text: str) -> object:
    return typer.Option(name, help=text)


def rollout(
    soak: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="How long each gate must hold: 0, 90s, 10m, 2h."),
    ] = None,
    until: Annotated[int | None, typer.Option(metavar="WAVE", help="Stop after this wave.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="CLUSTER", help="Just these, and not the hub.")
    ] = None,
    parallel: Annotated[int, typer.Option(min=1, max=32, help="Clusters at once in a wave.")] = 1,
    approve: Annotated[bool, _flag("--approve", "Ask between waves.")] = False,
    dry_run: Annotated[bool, _flag("--dry-run", "Check and plan, but change nothing.")] = False,
    create: Annotated[bool, _flag("--create", "Create the stacks that are missing.")] = False,
    refresh: Annotated[bool, _flag("--refresh", "Also undo drift, as in `pulumi up`.")] = False,
    keep: Annotated[bool, _flag("--keep", "Leave a failed cluster on its new settings.")] = False,
    downtime: Annotated[
        bool, _flag("--allow-downtime", "Restart an etcd cluster's only member, if need be.")
    ] = False,
    rollback: Annotated[
        str | None, typer.Option(metavar="CLUSTER", help="Put it back on its last good settings.")
    ] = None,
    yes: Annotated[
        bool,
        typer.Option("--yes", "-y", help="Agree to what loses data, cuts access or ends pods."),
    ] = False,
    file: FleetOption = None,
    as_json: Annotated[bool, _flag("--json", "Print each event as a line of JSON.")] = False,
) -> None:
    """Apply the fleet file to the hub, then wave by wave, behind health gates."""
    seconds = None if soak is None else parse_duration("--soak", soak, least="0", most="24h")
    if rollback is not None and (not rollback or only or until is not None or keep or create):
        raise BadInputError(
            "--rollback takes one cluster, and no --only, --until, --keep or --create"
        )

    from kubespoke.cli.rollout_view import View
    from kubespoke.operations.rollout.interfaces import Options
    from kubespoke.operations.rollout.live import Request, run

    options = Options(
        dry_run=dry_run,
        create=create,
        refresh=refresh,
        keep=keep,
        downtime=downtime,
        approve=approve,
        parallel=parallel,
        soak=seconds,
    )
    request = Request(file=file, options=options, only=only or (), until=until, rollback=rollback)
    view, stop = View(as_json=as_json, yes=yes), _stop_on_signal()
    with view.live:
        outcomes = run(request, view, stop)
    ok = all(each.ok and each.state != "untouched" for each in outcomes)
    if as_json:
        view.emit("result", ok=ok, stacks=list(map(asdict, outcomes)))
    else:
        print(", ".join(f"{each.stack}: {each.state}" for each in outcomes))
    raise typer.Exit(0 if ok else _STOPPED if stop.is_set() else 1)


def _stop_on_signal() -> threading.Event:
    stop = threading.Event()

    def ask_to_stop(*_: object) -> None:
        stop.set()
        os.write(2, b"\nStopping after this step. Once more stops at once.\n")
        for each in _STOPS:
            signal.signal(each, signal.SIG_DFL)

    for each in _STOPS:
        signal.signal(each, ask_to_stop)
    return stop

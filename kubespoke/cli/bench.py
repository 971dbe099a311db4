"""`kubespoke sandbox bench`: a control plane under the load of thousands of nodes."""

import json
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from infra.errors import BadInputError
from infra.plan.sizing import MAX_NODES
from kubespoke.cli.table import aligned

_FEWEST_NODES = 5
_PARTS = "scale, baseline, nodes, endpoints, events, watchers or joins. All by default."


def bench(
    parts: Annotated[list[str] | None, typer.Argument(metavar="PART", help=_PARTS)] = None,
    nodes: Annotated[str, typer.Option(help="The sizes, with commas.")] = "750,2500,5000,7500",
    hold_seconds: Annotated[
        int, typer.Option(min=1, max=3600, help="At the largest size. It caps shorter waits too.")
    ] = 300,
    renew_seconds: Annotated[int, typer.Option(min=1, max=40, help="Between heartbeats.")] = 30,
    max_memory_gib: Annotated[
        float | None, typer.Option(min=0.1, help="Stop beyond this. By default, 3/4 of the free.")
    ] = None,
    out: Annotated[Path, typer.Option(help="For each part's JSON and plots.")] = Path(
        "bench-results"
    ),
    as_json: Annotated[bool, typer.Option("--json", help="Print the records as JSON.")] = False,
) -> None:
    """Measure a control plane on loopback with simulated nodes. It needs no running sandbox."""
    sizes = _sizes(nodes)

    from rich.console import Console
    from rich.text import Text

    from benchmarks.loadtest.parts import PARTS, Bench

    if unknown := [part for part in parts or () if part not in PARTS]:
        raise BadInputError(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    settings = Bench(
        out=out,
        sizes=sizes,
        hold_seconds=hold_seconds,
        renew_seconds=renew_seconds,
        max_memory_gib=max_memory_gib,
    )
    # As for Ctrl-C, so that the servers that it started end with it.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    records, missed, console = {}, False, Console(stderr=True)
    for part in dict.fromkeys(parts or PARTS):
        console.print(Text(f"Measuring {part}", "bold"))
        with console.status("", refresh_per_second=2) as status:
            trial, records[part] = settings.run(part, lambda line: status.update(Text(line, "dim")))
        missed |= any(figure.missed for figure in trial.figures)
        if not as_json:
            print(_table(trial.rows), *trial.figures, "", sep="\n", flush=True)
    print(json.dumps(records, indent=2) if as_json else f"The JSON and plots are in {out}")
    raise typer.Exit(int(missed))


def _sizes(text: str) -> list[int]:
    try:
        sizes = [int(each) for each in text.split(",")]
        if all(_FEWEST_NODES <= size <= MAX_NODES for size in sizes):
            return sizes
    except ValueError:
        pass
    raise BadInputError(
        f"--nodes: {text!r} is not a list of sizes from {_FEWEST_NODES} to {MAX_NODES}; "
        "write one such as 750,2500"
    )


def _table(rows: Sequence[Mapping[str, float | str]]) -> str:
    """A line for each measure, and a column for each row."""
    return "\n".join(aligned([key, *(_cell(row[key]) for row in rows)] for key in rows[0]))


def _cell(value: float | str) -> str:
    return f"{value:,.2f}" if isinstance(value, float) else str(value)

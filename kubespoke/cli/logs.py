import json
import sys
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from infra.errors import BadInputError
from kubespoke.cli.escaping import escaped
from kubespoke.cli.options import FleetOption, HostArgument, JsonOption, parse_since


def logs(
    host: HostArgument,
    unit: Annotated[
        str | None, typer.Option("--unit", "-u", metavar="UNIT", help="Default: all of them.")
    ] = None,
    lines: Annotated[
        int | None,
        typer.Option("--lines", "-n", metavar="N", help="How many of the latest. Default: 100."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="All lines of this long, such as 2h.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on until Ctrl-C.")] = False,
    archived: Annotated[
        bool, typer.Option("--archived", help="Read what it shipped, and ask no running host.")
    ] = False,
    file: FleetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a host's units and journal, also with the API and etcd down, or the host gone."""
    from infra.fleet import load_fleet
    from infra.protocol.channel import MAX_LINES, LogQuery
    from kubespoke.operations.logs import follow_logs, host_logs

    start = parse_since(since) if since else datetime.min.replace(tzinfo=UTC)

    def is_wanted(entry: dict[str, str]) -> bool:
        return datetime.fromisoformat(entry["time"]) >= start

    def show(entry: dict[str, str]) -> None:
        if is_wanted(entry):
            print(json.dumps(entry) if as_json else escaped(_line(entry), keep="\t"), flush=True)

    query = LogQuery(lines=(MAX_LINES if since else 100) if lines is None else lines, unit=unit)
    if follow:
        if archived:
            raise BadInputError("--follow needs a running host; leave out --archived")
        follow_logs(load_fleet(file), host, query, show)
    report = host_logs(load_fleet(file), host, query, archived=archived)
    report["journal"] = list(filter(is_wanted, report["journal"]))
    print(json.dumps(report, indent=2) if as_json else _text(report))
    if since and len(report["journal"]) == MAX_LINES:
        print(f"Only the last {MAX_LINES} lines are shown; choose a --unit.", file=sys.stderr)


def _line(entry: dict[str, str]) -> str:
    return "{time} {source}: {message}".format(**entry)


def _text(report: dict[str, Any]) -> str:
    lines = ["{name}  {id}  {address}".format(**report["host"])]
    if report["archived"]:
        lines[0] += "  (from the logs bucket)"
    for unit in report["units"]:
        state = "{state} ({detail})".format(**unit)
        since = unit["since"] and f"since {unit['since']}"
        restarts = f", restarts: {unit['restarts']}" if unit["restarts"] else ""
        lines.append(f"  {unit['name']:24} {state:26} {since}{restarts}".rstrip())
    lines += ["", *map(_line, report["journal"])]
    return "\n".join(escaped(line, keep="\t") for line in lines)

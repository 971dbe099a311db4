import json
from typing import Annotated, Any

import typer

from kubespoke.cli.escaping import escaped
from kubespoke.cli.options import FleetOption, JsonOption


def logs(
    host: Annotated[str, typer.Argument(help="An instance id, an address or a Name tag.")],
    unit: Annotated[
        str | None, typer.Option("--unit", "-u", metavar="UNIT", help="Default: all of them.")
    ] = None,
    lines: Annotated[
        int, typer.Option("--lines", "-n", metavar="N", help="How many of the latest lines.")
    ] = 100,
    archived: Annotated[
        bool, typer.Option("--archived", help="Read what it shipped, and ask no running host.")
    ] = False,
    file: FleetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a host's units and journal, also with the API and etcd down, or the host gone."""
    from infra.fleet import load_fleet
    from infra.protocol.channel import LogQuery
    from kubespoke.operations.logs import host_logs

    query = LogQuery(lines=lines, unit=unit)
    report = host_logs(load_fleet(file), host, query, archived=archived)
    print(json.dumps(report, indent=2) if as_json else _text(report))


def _text(report: dict[str, Any]) -> str:
    lines = ["{name}  {id}  {address}".format(**report["host"])]
    if report["archived"]:
        lines[0] += "  (from the logs bucket)"
    for unit in report["units"]:
        state = "{state} ({detail})".format(**unit)
        since = unit["since"] and f"since {unit['since']}"
        restarts = f", restarts: {unit['restarts']}" if unit["restarts"] else ""
        lines.append(f"  {unit['name']:24} {state:26} {since}{restarts}".rstrip())
    lines += ["", *("{time} {source}: {message}".format(**entry) for entry in report["journal"])]
    return "\n".join(escaped(line, keep="\t") for line in lines)

import json
import re
from typing import Annotated, Any

import typer

from kubespoke.cli.options import FleetOption, JsonOption

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def logs(
    host: Annotated[str, typer.Argument(help="An instance id, an address or a Name tag.")],
    unit: Annotated[
        str | None, typer.Option("--unit", "-u", metavar="UNIT", help="Default: all of them.")
    ] = None,
    lines: Annotated[
        int, typer.Option("--lines", "-n", metavar="N", help="How many of the latest lines.")
    ] = 100,
    file: FleetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a host's units and journal. It works while the API and etcd are down."""
    from agent.channel.protocol import LOGS, LogQuery
    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from kubespoke.operations.channel import channel_to
    from kubespoke.operations.hosts import find_host

    query = LogQuery(lines=lines, unit=unit)
    fleet = load_fleet(file)
    account = LiveAccount.of(fleet)
    found = find_host(account, fleet.name, host)
    about = {"id": found.id, "name": found.name, "address": found.address}
    report = {"host": about} | channel_to(account, found).ask(LOGS, query.parameters())
    print(json.dumps(report, indent=2) if as_json else _text(report))


def _text(report: dict[str, Any]) -> str:
    lines = ["{name}  {id}  {address}".format(**report["host"])]
    for unit in report["units"]:
        state = "{state} ({detail})".format(**unit)
        since = unit["since"] and f"since {unit['since']}"
        restarts = f", restarts: {unit['restarts']}" if unit["restarts"] else ""
        lines.append(f"  {unit['name']:24} {state:26} {since}{restarts}".rstrip())
    lines += ["", *("{time} {source}: {message}".format(**entry) for entry in report["journal"])]
    # Whoever can get a line into a log must not get to steer the operator's terminal.
    return "\n".join(_CONTROL.sub(lambda match: repr(match[0])[1:-1], line) for line in lines)

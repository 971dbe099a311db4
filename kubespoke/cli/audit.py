import json
import sys
from typing import Annotated, Any

import typer

from kubespoke.cli.escaping import escaped
from kubespoke.cli.options import FleetOption, parse_since


def audit(
    cluster: Annotated[str, typer.Argument(help="Its name. It need not exist any more.")],
    user: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A part of a person's user name, or the start of a `system:` user's.",
        ),
    ] = None,
    since: Annotated[str, typer.Option(metavar="TIME", help="How far back, such as 2d.")] = "1h",
    file: FleetOption = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each audit event as a line of JSON.")
    ] = False,
) -> None:
    """Show who asked the API for what, from the audit logs of all hosts, past and present."""
    from infra.aws.account import LiveAccount
    from infra.aws.failures import plain_errors
    from infra.fleet import load_fleet
    from infra.plan.names import ClusterNames
    from kubespoke.operations.clients.log_archive import LogArchive

    start = parse_since(since)
    fleet = load_fleet(file)
    archive = LogArchive(LiveAccount.of(fleet), ClusterNames(fleet.name, cluster, fleet.region))
    event = None
    with plain_errors(f"read the audit log of {cluster}"):
        for event in archive.requests(start, user, _tell_of_damage):
            print(json.dumps(event) if as_json else escaped(_line(event)))
    if event is None:
        whose = f" by {user}" if user else ""
        print(f"No request{whose} was shipped in the last {since}.", file=sys.stderr)


def _tell_of_damage(place: str) -> None:
    print(f"Skipped a line that is cut short in {place}.", file=sys.stderr)


def _line(event: dict[str, Any]) -> str:
    who = event.get("user", {}).get("username", "-")
    if posing := event.get("impersonatedUser"):
        who += f" as {posing.get('username')}"
    code = event.get("responseStatus", {}).get("code", "-")
    # A watch or an exec has two events.
    began = " (started)" if event["stage"] == "ResponseStarted" else ""
    return f"{event['stageTimestamp']}  {who}  {code}  {event['verb']} {event['requestURI']}{began}"

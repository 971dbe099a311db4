"""`kubespoke usage`: GPU-hours, as tables, JSON or CSV."""

import csv
import json
import sys
from enum import StrEnum
from typing import Annotated, Any

import typer

from infra.errors import BadInputError
from kubespoke.cli.escaping import escaped
from kubespoke.cli.options import ClusterArgument, FleetOption, JsonOption, parse_duration
from kubespoke.cli.table import table

MOST_ROWS = 20


class By(StrEnum):
    team = "team"
    person = "person"
    job = "job"
    pool = "pool"


def usage(
    cluster: ClusterArgument,
    since: Annotated[str, typer.Option(metavar="TIME", help="How far back, such as 30d.")] = "7d",
    by: Annotated[By | None, typer.Option(help="Only this table, and all of its rows.")] = None,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print one table as CSV, by default that of jobs.")
    ] = False,
    as_json: JsonOption = False,
    file: FleetOption = None,
) -> None:
    """Show GPU-hours by team, person and job, and idle and broken ones by pool."""
    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from kubespoke.operations.clients.prometheus import metrics_of
    from kubespoke.operations.teams.usage import COLUMNS
    from kubespoke.operations.teams.usage import usage as hours

    if as_csv and as_json:
        raise BadInputError("--csv and --json are two formats; give one")
    seconds, fleet = parse_duration("--since", since, least="1m", most="3650d"), load_fleet(file)
    plan = plan_cluster(fleet, cluster)
    if seconds > (days := plan.monitor.retention_days) * 86400:
        print(f"The monitor keeps {days} days, by monitor.retention_days.", file=sys.stderr)
    metrics = metrics_of(LiveAccount.of(fleet), plan.names)
    chosen = [by] if by else [By.job] if as_csv else list(By)
    tables = {each: hours(metrics, each, seconds) for each in chosen}
    if as_json:
        print(json.dumps({"seconds": seconds, **tables}, indent=2))
    elif as_csv:
        [(only, rows)] = tables.items()
        writer = csv.writer(sys.stdout)
        writer.writerows([COLUMNS[only], *(map(as_cell, row.values()) for row in rows)])
    else:
        texts = [_text(rows, len(rows) if by else MOST_ROWS) for rows in tables.values() if rows]
        print("\n\n".join(texts) or f"The monitor has seen no GPU in the last {since}.")


def as_cell(value: str | float) -> str | float:
    """A spreadsheet would run a name that begins like a formula, and make a number of 1e5."""
    if not isinstance(value, str):
        return value
    text = escaped(value)
    return text if not text or text[0].isalpha() else f"'{text}"


def _text(rows: list[dict[str, Any]], most: int) -> str:
    columns = {key.upper().replace("_", "-"): f"{{{key}}}" for key in rows[0]}
    filled = ({key: "-" if value == "" else value for key, value in row.items()} for row in rows)
    rest = f"\nand {len(rows) - most} more, which --by shows" if rows[most:] else ""
    return table(columns, list(filled)[:most]) + rest

"""`kubespoke verify`: who can reach whom in the account as it is now, and do clusters run pods?"""

import json
from typing import Annotated

import typer

from kubespoke.cli.escaping import escaped
from kubespoke.cli.options import FleetOption, JsonOption


def verify(
    cluster: Annotated[
        str | None, typer.Argument(metavar="CLUSTER", help="Default: every cluster.")
    ] = None,
    file: FleetOption = None,
    as_json: JsonOption = False,
    smoke: Annotated[
        bool | None,
        typer.Option(
            "--smoke/--no-smoke",
            help="Insist on the smoke test, or leave it out. Default: where an API can be reached.",
        ),
    ] = None,
) -> None:
    """Prove that the hub reaches each cluster and no cluster another, and smoke-test them."""
    from rich.console import Console

    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from kubespoke.cli.verify_text import render
    from kubespoke.operations.isolation.analysis import Promise, analyse
    from kubespoke.operations.isolation.reader import read_account

    fleet = load_fleet(file)
    only = None if cluster is None else plan_cluster(fleet, cluster).name
    with Console(stderr=True).status(f"Reading the network of {fleet.region}") as status:
        account = LiveAccount.of(fleet)
        report = analyse(read_account(account.session), Promise.of(fleet), only)
        tests = []
        if smoke is not False:
            from kubespoke.operations.smoke import smoke_test_all

            status.update("Running the smoke test")
            plans = [plan_cluster(fleet, name) for name in ([only] if only else fleet.clusters)]
            tests = smoke_test_all(account, plans, required=bool(smoke))
    ok = report.ok and all(test.ok for test in tests)
    if as_json:
        smoked = {"smoke": {test.cluster: test.as_json() for test in tests}} if tests else {}
        print(json.dumps(report.as_json() | {"ok": ok} | smoked, indent=2))
    else:
        print(
            render(report), *("\n".join(map(escaped, test.lines())) for test in tests), sep="\n\n"
        )
    raise typer.Exit(0 if ok else 1)

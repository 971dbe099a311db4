"""`kubespoke status`: is it healthy, and if not, why?"""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import typer

from infra.errors import KubespokeError
from kubespoke.cli.options import FleetOption, JsonOption
from kubespoke.cli.status_text import render

_OUTSIDE_SECONDS = 2.5
"""For Python to start and to end, on a busy machine."""


def status(
    cluster: Annotated[
        str | None, typer.Argument(metavar="CLUSTER", help="Default: every cluster.")
    ] = None,
    timeout: Annotated[
        int, typer.Option(min=5, max=600, metavar="SECONDS", help="Answer within this time.")
    ] = 10,
    file: FleetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show whether clusters are healthy, and if not, why. It works while the API is down."""
    from kubespoke.operations.status.asking import Inquiry

    inquiry = Inquiry(timeout - _OUTSIDE_SECONDS)

    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from kubespoke.operations.status.gathering import gather
    from kubespoke.operations.status.judgement import judge
    from kubespoke.operations.status.report import report

    fleet = load_fleet(file)
    plans = [
        plan_cluster(fleet, name) for name in (fleet.clusters if cluster is None else [cluster])
    ]
    signing_in = inquiry.ask(LiveAccount.of, fleet)
    try:
        account = signing_in.need()
    except TimeoutError:
        raise KubespokeError(
            f"cannot sign in to AWS: no answer in {timeout} s; check your network, "
            "or give a longer --timeout if your profile asks you for a code"
        ) from None
    with ThreadPoolExecutor(max(len(plans), 1)) as pool:
        snapshots = list(pool.map(lambda plan: gather(account, plan, inquiry), plans))
    reports = {seen.plan.name: report(judge(seen)) for seen in snapshots}
    healthy = all(each["healthy"] for each in reports.values())
    if as_json:
        print(json.dumps({"healthy": healthy, "clusters": reports}, indent=2))
    else:
        print("\n\n".join(render(name, each) for name, each in reports.items()))
    raise typer.Exit(0 if healthy else 1)

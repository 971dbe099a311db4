from pathlib import Path
from typing import Annotated

import typer

from kubespoke.cli.escaping import escaped
from kubespoke.cli.options import ClusterArgument, FleetOption


def onboard(
    cluster: ClusterArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The person, such as ada.")],
    group: Annotated[str, typer.Option(help="Their team: a group that `access` names.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Default: NAME.")
    ] = None,
    file: FleetOption = None,
) -> None:
    """Write a folder with all that a new person needs: a VPN profile, a way in and first steps."""
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from kubespoke.operations.teams import onboard as onboarding
    from kubespoke.operations.vpn import person

    fleet, name = load_fleet(file), person(name)
    plan, folder = plan_cluster(fleet, cluster), output or Path(name)
    onboarding.onboard(fleet, plan, name, onboarding.group_named(plan, group), folder)
    print(f"Wrote {folder}: {', '.join(sorted(each.name for each in folder.iterdir()))}.")
    print("Hand it over privately: a VPN profile may hold the only copy of a private key.")
    identities = " or ".join(onboarding.identities_of(plan, group))
    print(escaped(f"{name} must be able to sign in as {identities}."))

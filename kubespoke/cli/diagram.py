"""`kubespoke diagram`: a picture of the fleet file."""

from kubespoke.cli.options import FleetOption


def diagram(file: FleetOption = None) -> None:
    """Draw the fleet file as a Mermaid flowchart, offline."""
    from infra.fleet import load_fleet
    from kubespoke.operations.diagram import draw

    print(draw(load_fleet(file)))

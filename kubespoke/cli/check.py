"""The offline commands on the fleet file: `check`, `schema` and `diagram`."""

import json
import textwrap
from typing import Any

import typer

from kubespoke.cli.options import FleetOption, JsonOption
from kubespoke.cli.table import table

_CLUSTER_COLUMNS = {
    "CLUSTER": "{name}",
    "CIDR": "{cidr}",
    "MAX NODES": "{max_nodes}",
    "WAVE": "{wave}",
    "KUBERNETES": "{kubernetes} {binaries}",
}
_CONTROL_PLANE_COLUMNS = {
    "CLUSTER": "{name}",
    "API SERVERS": "{api_servers} x {api_server_type}",
    "MEMORY": "{api_server_memory_gib} GiB",
    "HEAP": "{api_heap_gb:g} GB",
    "ETCD + EVENTS": "{etcd_members} + {events_etcd_members} x {etcd_type}",
}
_POOL_COLUMNS = {
    "POOL": "{name}",
    "TYPE": "{instance_type}",
    "ZONE": "{zone}",
    "CIDR": "{cidr}",
    "NODES": "{min}-{max}",
    "ROOM": "{capacity}",
}


def check(file: FleetOption = None, as_json: JsonOption = False) -> None:
    """Validate the fleet file offline and show the plan."""
    from infra.fleet import FleetError, load_fleet
    from kubespoke.operations.check import summarize

    try:
        summary = summarize(load_fleet(file))
    except FleetError as error:
        if not as_json:
            raise
        problems = [
            {"line": p.place.line or None, "field": p.place.field or None, "message": p.message}
            for p in error.problems
        ]
        print(json.dumps({"ok": False, "file": str(error.path), "problems": problems}, indent=2))
        raise typer.Exit(error.exit_code) from None
    print(json.dumps({"ok": True} | summary, indent=2, default=str) if as_json else _text(summary))


def _text(summary: dict[str, Any]) -> str:
    clusters = summary["clusters"]
    pools = {
        f"{name}/{pool_name}": pool
        for name, cluster in clusters.items()
        for pool_name, pool in cluster["pools"].items()
    }
    paragraphs = (
        f"Fleet {summary['name']} is valid.\n"
        f"Zones:  {', '.join(summary['zones'])}\n"
        f"CIDRs:  hub {summary['hub']['cidr']}, spokes {summary['spokes_cidr']}\n"
        f"{_ways_in(summary['hub'])}",
        _table(_CLUSTER_COLUMNS, clusters),
        _table(_CONTROL_PLANE_COLUMNS, clusters),
        _table(_POOL_COLUMNS, pools),
        "\n".join(
            textwrap.fill(note, 80, initial_indent="- ", subsequent_indent="  ")
            for note in summary["notes"]
        ),
    )
    return "\n\n".join(filter(None, paragraphs))


def _ways_in(hub: dict[str, Any]) -> str:
    sign_in = "SAML" if hub["saml_provider"] else "certificates"
    vpn = f"VPN {hub['vpn_cidr']} with {sign_in}" if hub["vpn"] else "VPN off"
    ways = ", ".join([vpn, *(f"office {cidr}" for cidr in hub["office_cidrs"])])
    return textwrap.fill(f"Way in: {ways}", 80, subsequent_indent=" " * 8)


def _table(columns: dict[str, str], entries: dict[str, dict[str, Any]]) -> str:
    return table(columns, ({"name": name} | entry for name, entry in entries.items()))


def schema() -> None:
    """Print the fleet file's JSON Schema. `init` puts it beside a new file."""
    from infra.fleet.schema import editor_schema

    print(editor_schema(), end="")


def diagram(file: FleetOption = None) -> None:
    """Draw the fleet file as a Mermaid flowchart, offline."""
    from infra.fleet import load_fleet
    from kubespoke.operations.diagram import draw

    print(draw(load_fleet(file)))

"""`kubespoke vpn`: people's profiles."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from infra.errors import KubespokeError
from kubespoke.cli.options import FleetOption, JsonOption, YesOption
from kubespoke.cli.table import table
from kubespoke.operations.phrases import counted

if TYPE_CHECKING:
    from kubespoke.operations.vpn import HubVpn

app = typer.Typer(help="Issue, revoke and list people's VPN profiles.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The person, such as ada.")]
_COLUMNS = {
    "NAME": "{name}",
    "STATE": "{state}",
    "ISSUED": "{issued:.10}",
    "EXPIRES": "{expires:.10}",
    "SERIAL": "{serial}",
}


@app.command()
def issue(
    name: Name,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: NAME.ovpn.")
    ] = None,
    days: Annotated[int, typer.Option(min=1, max=3650, help="How long it is valid.")] = 365,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file.")] = False,
    file: FleetOption = None,
) -> None:
    """Write a person's OpenVPN profile."""
    from kubespoke.operations.vpn import person

    name = person(name)
    path = output or Path(f"{name}.ovpn")
    with _vpn(file, f"issue a profile to {name}") as vpn:
        certificate = vpn.issue(name, days, path, force=force)
    if certificate:
        print(f"Wrote {path} for {name}, valid until {certificate.expires:%F %R} UTC.")
        print("It holds the only copy of a private key: hand it over privately.")
    else:
        print(f"Wrote {path}. It holds no key: open it in the AWS VPN Client to sign in with SAML.")


@app.command()
def revoke(
    name: Name,
    yes: YesOption = False,
    file: FleetOption = None,
) -> None:
    """Revoke all of a person's profiles for good, and end their sessions."""
    from kubespoke.operations.vpn import person

    name = person(name)
    with _vpn(file, f"finish revoking {name}, which is safe to try again") as vpn:
        held = counted(len(vpn.held_by(name)), "certificate")
        if not yes:
            typer.confirm(f"Revoke {held} of {name} for good?", abort=True)
        ended = vpn.revoke(name)
    if vpn.idle:
        print(f"Revoked {held} of {name}, for whenever the VPN next takes certificates.")
        print(f"Note: {vpn.idle}", file=sys.stderr)
    else:
        print(f"Revoked {held} of {name}, and ended {counted(ended, 'session')}.")


@app.command("list")
def list_certificates(file: FleetOption = None, as_json: JsonOption = False) -> None:
    """Show who has a certificate, and until when."""
    with _vpn(file, "list the VPN's certificates") as vpn:
        rows = vpn.listing()
    if as_json:
        print(json.dumps({"in_use": not vpn.idle, "certificates": rows}, indent=2))
    else:
        print(table(_COLUMNS, rows) or "No one has a certificate.")
    if vpn.idle:
        print(f"Note: {vpn.idle}", file=sys.stderr)
    if waiting := sorted({row["name"] for row in rows if row["state"] == "revoking"}):
        raise KubespokeError(
            f"the VPN still lets in {', '.join(waiting)}; run `kubespoke vpn revoke` for each again"
        )


@contextmanager
def _vpn(file: Path | None, doing: str) -> Iterator[HubVpn]:
    from infra.aws.account import LiveAccount
    from infra.aws.failures import plain_errors
    from infra.fleet import load_fleet
    from kubespoke.operations.vpn import HubVpn

    fleet = load_fleet(file)
    with plain_errors(doing):
        yield HubVpn.find(fleet, LiveAccount.of(fleet))

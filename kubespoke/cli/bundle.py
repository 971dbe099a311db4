import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from infra.errors import BadInputError
from kubespoke.cli.escaping import escaped_lines
from kubespoke.cli.options import FleetOption


def bundle(
    cluster: Annotated[str, typer.Argument(help="Its name.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: CLUSTER-TIME.tar.gz."),
    ] = None,
    file: FleetOption = None,
) -> None:
    """Collect a cluster's settings, status and journals for support, with no secret in them."""
    from infra.files import write_file
    from infra.fleet import load_fleet
    from infra.fleet.file import read_text
    from kubespoke.operations.bundle import collect

    output = output or Path(f"{cluster}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.tar.gz")
    if output.exists():
        raise BadInputError(f"{output} exists; name another file with --output")
    packed = collect(load_fleet(file), read_text(file), cluster, _note)
    try:
        write_file(output, packed, 0o600)
    except OSError as error:
        raise BadInputError(f"cannot write {output}: {error.strerror}; name another file") from None
    print(f"Wrote {output}. It names your account, addresses, people and jobs.")


def _note(line: str) -> None:
    print(escaped_lines(line), file=sys.stderr)

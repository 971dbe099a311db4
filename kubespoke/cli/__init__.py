"""The `kubespoke` command: arguments and printing. The work is in `kubespoke.operations`.

Commands import their work when they run, so that `check` does not pay for boto3 or Pulumi.
"""

import sys
from typing import Annotated

import typer

from infra.errors import KubespokeError
from kubespoke.cli import (
    audit,
    certs,
    check,
    credential,
    etcd,
    init,
    job,
    kubeconfig,
    logs,
    monitor,
    node,
    sandbox,
    verify,
    vpn,
)
from kubespoke.cli.bundle import bundle
from kubespoke.cli.destroy import destroy
from kubespoke.cli.escaping import escaped_lines
from kubespoke.cli.full_disk import plain_when_full
from kubespoke.cli.help import PlainHelp
from kubespoke.cli.onboard import onboard
from kubespoke.cli.plan import plan
from kubespoke.cli.preflight import preflight
from kubespoke.cli.queue import queue
from kubespoke.cli.rollout import rollout
from kubespoke.cli.scale import scale
from kubespoke.cli.shell import shell
from kubespoke.cli.status import status
from kubespoke.cli.usage import usage

app = typer.Typer(
    cls=PlainHelp,
    help="Very large Kubernetes clusters for ML training on AWS, with Pulumi.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(init.init)
app.command()(check.check)
app.command()(check.schema)
app.command()(preflight)
app.command()(check.diagram)
app.command()(plan)
app.command()(rollout)
app.command()(destroy)
app.command()(status)
app.command()(scale)
app.command()(queue)
app.command()(usage)
app.command()(verify.verify)
app.command()(onboard)
app.command()(kubeconfig.kubeconfig)
app.command(hidden=True)(credential.credential)
app.command(hidden=True)(credential.stack_credential)
app.command()(logs.logs)
app.command()(shell)
app.command()(audit.audit)
app.command()(bundle)
app.add_typer(monitor.app, name="monitor")
app.add_typer(etcd.app, name="etcd")
app.add_typer(certs.app, name="certs")
app.add_typer(node.app, name="node")
app.add_typer(job.app, name="job")
app.add_typer(vpn.app, name="vpn")
app.add_typer(sandbox.app, name="sandbox")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"kubespoke {version('kubespoke')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        with plain_when_full():
            app()
    except KubespokeError as error:
        print(escaped_lines(str(error)), file=sys.stderr)
        sys.exit(error.exit_code)

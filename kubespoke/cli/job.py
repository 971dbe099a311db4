"""`kubespoke job`: training jobs, for researchers."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from infra.errors import BadInputError
from kubespoke.cli.escaping import escaped, escaped_output
from kubespoke.cli.options import (
    ClusterArgument,
    ContextOption,
    FleetOption,
    JsonOption,
    YesOption,
    parse_duration,
)
from kubespoke.cli.table import table

if TYPE_CHECKING:
    from infra.protocol.cluster_info import ClusterInfo
    from kubespoke.operations.clients.kubernetes import Kubernetes

app = typer.Typer(help="Run training jobs on whole nodes, all at once.", no_args_is_help=True)

Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Default: that of your context.")
]
JobName = Annotated[str, typer.Argument(help="The job's name.")]
Rank = Annotated[int, typer.Option(min=0, help="Which of its pods, from 0.")]
Pairs = list[str] | None

_COLUMNS = {
    "NAMESPACE": "{namespace}",
    "NAME": "{name}",
    "OWNER": "{owner}",
    "STATE": "{state}",
    "POOL": "{pool}",
    "NODES": "{up}/{nodes}",
    "GPUS": "{gpus}",
    "RUN TIME": "{run_time}",
    "RUNNING": "{running}",
    "RESTARTS": "{restarts}",
    "FAILURES": "{failures}",
    "SUBMITTED": "{submitted}",
}


@app.command("render", help="Print what `submit` would create, as YAML. It needs no cluster.")
@app.command()
def submit(
    invocation: typer.Context,
    cluster: ClusterArgument,
    name: JobName,
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND", help="What to run. Put `--` before it.")
    ],
    image: Annotated[str, typer.Option(help="It must hold sh, and for MPI also ssh and sshd.")],
    nodes: Annotated[int, typer.Option(help="How many whole nodes.")],
    gpus: Annotated[int | None, typer.Option(help="On each node.")] = None,
    pool: Annotated[str | None, typer.Option(help="Default: the only one that suits.")] = None,
    launcher: Annotated[
        str, typer.Option(help="mpi runs COMMAND in the first pod, and torchrun in every pod.")
    ] = "mpi",
    checkpoint: Annotated[
        str | None, typer.Option(help="An s3:// URL, or a directory on the pool's filesystem.")
    ] = None,
    service_account: Annotated[str, typer.Option(help="It gives the AWS role.")] = "default",
    retries: Annotated[int, typer.Option(help="How often it may start again.")] = 3,
    priority: Annotated[str | None, typer.Option(help="low, normal or high.")] = None,
    env: Annotated[
        Pairs, typer.Option(metavar="NAME[=VALUE]", help="A variable. Default value: your own.")
    ] = None,
    resource: Annotated[Pairs, typer.Option(metavar="NAME=AMOUNT", help="For each pod.")] = None,
    secret: Annotated[
        Pairs,
        typer.Option(metavar="NAME[:/PATH]", help="A Secret, as variables, or as files there."),
    ] = None,
    max_time: Annotated[
        str | None, typer.Option(metavar="TIME", help="It fails after running this long, as 12h.")
    ] = None,
    hang_timeout: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="It restarts when no rank has printed for this long."),
    ] = None,
    grace_period: Annotated[
        str, typer.Option(metavar="TIME", help="From SIGTERM to SIGKILL, to write a checkpoint.")
    ] = "30s",
    namespace: Namespace = None,
    context: ContextOption = None,
    file: FleetOption = None,
) -> None:
    """Queue a job. COMMAND runs once all of its pods are up."""
    from spokes.jobs.plan import JobSpec, plan_job

    def seconds(option: str, given: str | None, least: str, most: str) -> int | None:
        return None if given is None else parse_duration(option, given, least=least, most=most)

    namespace = _namespace(namespace, context or cluster)
    spec = JobSpec(
        name=name,
        image=image,
        command=command,
        nodes=nodes,
        gpus=gpus,
        pool=pool,
        namespace=namespace,
        checkpoint=checkpoint,
        service_account=service_account,
        retries=retries,
        priority=priority,
        secret_env=_pairs("--env", [_exported(each) for each in env or ()]),
        resources=_pairs("--resource", resource),
        launcher=launcher,
        secrets=tuple(secret or ()),
        grace_seconds=parse_duration("--grace-period", grace_period, least="1s", most="1h"),
        max_seconds=seconds("--max-time", max_time, "1s", "365d"),
        hang_seconds=seconds("--hang-timeout", hang_timeout, "10s", "7d"),
    )
    plan = plan_job(_cluster(file, cluster, context), spec)
    if invocation.info_name == "render":
        from spokes.jobs.manifests import render
        from spokes.jobs.printing import as_yaml

        print(as_yaml(render(plan)), end="")
        return
    from kubespoke.operations.jobs import lifecycle

    with _api(context or cluster) as objects:
        lifecycle.submit(objects, plan, cluster)
    print(f"Submitted {name} to pool {plan.pool.name} of {cluster}.")
    place = plan.spec.checkpoint
    print(f"Checkpoints: {place or 'none, so a restart begins from zero; see --checkpoint'}")


@app.command("list")
def list_jobs(
    cluster: ClusterArgument,
    namespace: Namespace = None,
    everywhere: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Of every namespace that you may read.")
    ] = False,
    context: ContextOption = None,
    as_json: JsonOption = False,
) -> None:
    """List jobs and their states."""
    from kubespoke.operations.jobs.lifecycle import summaries

    namespace = _namespace(namespace, context or cluster)
    with _api(context or cluster) as objects:
        jobs = list(summaries(objects, None if everywhere else namespace))
    print(json.dumps(jobs, indent=2) if as_json else table(_COLUMNS, map(_row, jobs)) or "No jobs.")


def _row(job: dict[str, Any]) -> dict[str, Any]:
    share = job["running_share"]
    return job | {
        "owner": job["owner"] or "-",
        "run_time": timedelta(seconds=job["run_seconds"]),
        "running": "-" if share is None else f"{share:.1%}",
    }


@app.command()
def why(
    cluster: ClusterArgument,
    name: JobName,
    namespace: Namespace = None,
    context: ContextOption = None,
    file: FleetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say why a job is not running. Exits 1 unless it runs or has succeeded."""
    from kubespoke.operations.jobs.why import why as find_out

    info = _cluster(file, cluster, context)
    namespace = _namespace(namespace, context or cluster)
    with _api(context or cluster, name) as objects:
        answer = find_out(objects, info, namespace, name)
    lead = "The pool can grow" if " scale " in (answer.command or "") else "See also"
    advice = f"\n{lead}: {answer.command}" if answer.command else ""
    text = escaped(answer.message.strip()) + advice
    print(json.dumps(asdict(answer), indent=2) if as_json else text)
    raise typer.Exit(0 if answer.well else 1)


@app.command()
def logs(
    cluster: ClusterArgument,
    name: JobName,
    follow: Annotated[
        bool, typer.Option("--follow", help="Go on until it ends, and exit 1 if it fails.")
    ] = False,
    rank: Rank = 0,
    namespace: Namespace = None,
    context: ContextOption = None,
) -> None:
    """Print the output of a job's command, also of earlier attempts and after its end."""
    from infra.protocol.jobs import State
    from kubespoke.operations.jobs.lifecycle import find_job
    from kubespoke.operations.jobs.logs import lines

    namespace = _namespace(namespace, context or cluster)
    with _api(context or cluster, name) as objects:
        shown = None
        for attempt, line in lines(objects, namespace, name, rank, follow=follow):
            if attempt != shown:
                print(f"--- attempt {(shown := attempt)}", file=sys.stderr)
            print(escaped_output(line), flush=True)
        status = find_job(objects, namespace, name).status
    reason = status.reason and f"; {escaped(status.reason)}"
    print(f"--- {name}: {status.state}{reason}", file=sys.stderr)
    raise typer.Exit(int(follow and status.state == State.FAILED))


@app.command("exec")
def execute(
    cluster: ClusterArgument,
    name: JobName,
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="COMMAND", help="Put `--` before it. Default: a shell."),
    ] = None,
    rank: Rank = 0,
    namespace: Namespace = None,
    context: ContextOption = None,
) -> None:
    """Run a command in one of a job's pods, through kubectl."""
    from kubespoke.operations.jobs.lifecycle import live_pod

    namespace = _namespace(namespace, context or cluster)
    with _api(context or cluster, name) as objects:
        pod = live_pod(objects, namespace, name, rank)
    if not (kubectl := shutil.which("kubectl")):
        raise BadInputError("`job exec` needs kubectl, which is not on your PATH; install it")
    where = (f"--context={context or cluster}", f"--namespace={namespace}", pod)
    streams = "-it" if sys.stdin.isatty() and sys.stdout.isatty() else "-i"
    os.execv(kubectl, [kubectl, "exec", streams, *where, "--", *(command or ["sh"])])


@app.command()
def delete(
    cluster: ClusterArgument,
    name: JobName,
    yes: YesOption = False,
    namespace: Namespace = None,
    context: ContextOption = None,
) -> None:
    """Stop a job, and delete it with its logs. Its checkpoints stay."""
    from kubespoke.operations.jobs import lifecycle

    namespace = _namespace(namespace, context or cluster)
    with _api(context or cluster, name) as objects:
        lifecycle.require_job(objects, namespace, name)
        if not yes:
            typer.confirm(f"Stop and delete {name}, with its logs?", abort=True)
        lifecycle.delete(objects, namespace, name)
    print(f"Deleted {name}. Its checkpoints stay.")


def _cluster(file: Path | None, name: str, context: str | None) -> ClusterInfo:
    """From the fleet file if there is one, which needs no connection, and else from the cluster."""
    from infra.fleet import find_fleet_file, load_fleet
    from infra.fleet.file import FLEET_VARIABLE
    from infra.plan.cluster import plan_cluster

    if file or os.environ.get(FLEET_VARIABLE) or find_fleet_file().exists():
        return plan_cluster(load_fleet(file), name).info
    from kubespoke.operations.jobs.published import cluster_info

    with _api(context or name) as objects:
        return cluster_info(objects)


def _namespace(given: str | None, context: str) -> str:
    from kubespoke.operations.clients.credentials.kubeconfig import namespace_of
    from spokes.jobs.plan import check_name

    return check_name("namespace", namespace_of(context) if given is None else given)


@contextmanager
def _api(context: str, name: str | None = None) -> Iterator[Kubernetes]:
    from kubespoke.operations.clients.kubernetes import context_api
    from spokes.jobs.plan import check_name

    if name is not None:
        check_name("job", name)
    with context_api(context) as client:
        yield client


def _exported(variable: str) -> str:
    """A name alone keeps a token out of the shell's history and the process list."""
    return f"{variable}={os.environ[variable]}" if variable in os.environ else variable


def _pairs(option: str, given: Pairs) -> dict[str, str]:
    if bad := next((repr(each) for each in given or () if "=" not in each), None):
        raise BadInputError(f"{option} {bad} has no value; write NAME=VALUE")
    return dict(each.split("=", 1) for each in given or ())

"""`kubespoke sandbox`: a local AWS, and the fleet running in it."""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from infra.errors import BadInputError, KubespokeError
from infra.plan.names import CLUSTER_TAG, ROLE_TAG
from infra.plan.sizing import MAX_NODES
from kubespoke.cli.bench import bench
from kubespoke.cli.options import HOST_HELP, ClusterArgument, FleetOption

if TYPE_CHECKING:
    from infra.fleet import Fleet
    from kubespoke.cli.console import ConsoleReporter
    from sandbox import Sandbox

app = typer.Typer(help="Run the fleet on this machine, against a local AWS.", no_args_is_help=True)
app.command()(bench)

BuildOption = Annotated[
    bool,
    typer.Option(
        "--build",
        help="Build upstream's binaries, the current Pulumi and its Kubernetes provider from "
        "their Go modules, in place of downloading them.",
    ),
]


class Fault(StrEnum):
    kill = "kill"
    freeze = "freeze"
    thaw = "thaw"
    wipe = "wipe"
    reboot = "reboot"
    power_cut = "power-cut"
    xid = "xid"
    lose_zone = "lose-zone"
    restore_zone = "restore-zone"


@app.command()
def up(
    file: FleetOption = None,
    no_hosts: Annotated[
        bool, typer.Option("--no-hosts", help="Create the resources, but boot nothing.")
    ] = False,
    no_deploy: Annotated[
        bool, typer.Option("--no-deploy", help="Leave the account empty.")
    ] = False,
    build: BuildOption = False,
    vm: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="New hosts of this name boot as QEMU machines."),
    ] = None,
) -> None:
    """Start the local AWS, unless it runs already, and deploy the fleet."""
    from kubespoke.cli.console import reporting

    with reporting() as reporter:
        _up(file, reporter, hosts=not no_hosts, deploy=not no_deploy, build=build, vms=vm or ())


@app.command()
def demo(file: FleetOption = None, build: BuildOption = False) -> None:
    """Do what `up` does, then check the clusters and suggest what to try next."""
    from kubespoke.cli.console import reporting
    from kubespoke.operations.demo.checks import suggestions, tour
    from kubespoke.operations.demo.deploy import plans_by_wave
    from kubespoke.operations.demo.shell import Shell

    with reporting() as reporter:
        fleet, running = _up(file, reporter, hosts=True, deploy=True, build=build)
        plans = plans_by_wave(fleet)
        reachable = running.has_hosts and fleet.hub.vpn
        reporter.note("\nChecked just now:")
        for finding in tour(plans, Shell(running.command), reachable=reachable):
            reporter.done(finding)
    program = "kubespoke" if shutil.which("kubespoke") else os.path.relpath(sys.argv[0])
    print("\nTry next:")
    for suggestion in suggestions(plans, reachable=reachable):
        print(f"  {program} sandbox {suggestion}")


@app.command()
def down() -> None:
    """Remove the sandbox and all that is in it. Downloads stay in the cache."""
    import sandbox

    print("The sandbox is gone." if sandbox.stop() else "No sandbox is running.")


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND", help="What to run. Put `--` before it.")
    ],
    on: Annotated[str | None, typer.Option(metavar="HOST", help=HOST_HELP)] = None,
) -> None:
    """Run a command on a host, or on the operator's machine, where pulumi and kubectl work."""
    wrapped = _running().command(command, on)
    os.execvpe(wrapped.argv[0], wrapped.argv, wrapped.env)


@app.command()
def hosts(_json: Annotated[bool, typer.Option("--json", hidden=True)] = True) -> None:
    """List the running hosts, as JSON."""
    listed = [
        {
            "id": host.id,
            "name": host.tags.get("Name"),
            "cluster": host.tags.get(CLUSTER_TAG),
            "role": host.tags.get(ROLE_TAG),
            "address": host.address,
            "frozen": host.frozen,
        }
        for host in _running().hosts()
    ]
    print(json.dumps(sorted(listed, key=lambda host: (str(host["name"]), host["id"])), indent=2))


@app.command()
def fault(
    kind: Annotated[Fault, typer.Argument(help=f"One of {', '.join(Fault)}.")],
    target: Annotated[str, typer.Argument(metavar="HOST|ZONE", help=f"{HOST_HELP} Or a zone.")],
    code: Annotated[
        int | None, typer.Option(min=1, max=999, metavar="N", help="Which Xid, such as 79.")
    ] = None,
) -> None:
    """Kill, freeze, thaw or reboot a host, wipe its disk or fail a GPU. Lose or restore a zone."""
    if (kind == Fault.xid) != (code is not None):
        raise BadInputError("xid and --code go together, as in: fault xid HOST --code 79")
    if code is None:
        _running().fault(kind.value, target)
    else:
        _running().xid(target, code)


@app.command()
def hinder(
    throttle: Annotated[
        int, typer.Option(min=0, max=100, metavar="PERCENT", help="Of hosts' calls to AWS.")
    ] = 0,
    iam_delay: Annotated[
        int, typer.Option(min=0, metavar="SECONDS", help="For which each service denies a host.")
    ] = 0,
) -> None:
    """Make AWS throttle hosts, and be late to know their roles. With no option, end that."""
    _running().hinder(throttle=throttle, iam_delay=iam_delay)


@app.command()
def nodes(
    cluster: ClusterArgument,
    count: Annotated[int, typer.Argument(min=0, max=MAX_NODES, help="0 removes them all.")],
    pool: Annotated[str | None, typer.Option(help="Label them as nodes of this pool.")] = None,
    renew_seconds: Annotated[int, typer.Option(min=1, max=40, help="Between heartbeats.")] = 10,
) -> None:
    """Give a cluster this many simulated nodes with 8 GPUs, which report their pods as running."""
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from kubespoke.cli.console import reporting
    from sandbox.nodes.keeper import simulate_nodes

    running = _running()
    plan_cluster(load_fleet(Path(running.environment["KUBESPOKE_FLEET"])), cluster)
    with reporting() as reporter:
        simulate_nodes(
            running,
            cluster,
            count,
            pool=pool,
            renew_seconds=renew_seconds,
            progress=lambda joined: reporter.progress(f"{joined} of {count} nodes have joined"),
        )
        reporter.done(f"{cluster} has {count} simulated nodes")


@app.command()
def block(
    id_: Annotated[str, typer.Argument(metavar="ID", help="A pool's `capacity_block`.")],
    start: Annotated[int, typer.Option(metavar="SECONDS", help="From now until it starts.")] = 0,
    lasts: Annotated[
        int, typer.Option(min=0, metavar="SECONDS", help="From then until its end.")
    ] = 7 * 24 * 3600,
) -> None:
    """Move a Capacity Block's dates. AWS takes its nodes 30 minutes before the end."""
    from infra.fleet import load_fleet
    from kubespoke.operations.demo.shell import Shell
    from sandbox.stand_ins import StandIns

    running, first = _running(), time.time() + start
    region = load_fleet(Path(running.environment["KUBESPOKE_FLEET"])).region
    moved = StandIns(region=region, dates={id_: (first, first + lasts)})
    Shell(running.command).run(*moved.command())


@app.command()
def network() -> None:
    """Wait until the network reflects the account, and print the nftables rules that it runs."""
    print(_running().settle())


@app.command()
def image(
    name: Annotated[str, typer.Argument(help="What pods call it, such as example.com/trainer:1.")],
    package: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A Debian package to install.")
    ] = None,
    copy: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE:TARGET", help="A file or folder to add.")
    ] = None,
    debian: Annotated[int, typer.Option(min=12, max=13, help="Which release.")] = 12,
) -> None:
    """Build a Debian image for the sandbox's registry, which is all that its nodes can reach."""
    import sandbox
    from sandbox.registry.images import add_debian_image
    from sandbox.registry.store import Store

    if reason := sandbox.why_hosts_cannot_boot():
        raise KubespokeError(reason)
    pairs = (each.rpartition(":") for each in copy or ())
    copies = {target: Path(source or target) for source, _, target in pairs}
    added = add_debian_image(Store(), name, package or (), copies, print, debian=debian)
    print(f"Nodes can pull {added}")


def _running() -> Sandbox:
    import sandbox

    if running := sandbox.current():
        return running
    raise KubespokeError("no sandbox is running; `kubespoke sandbox up` starts one")


def _up(
    file: Path | None,
    reporter: ConsoleReporter,
    *,
    hosts: bool,
    deploy: bool,
    build: bool,
    vms: Sequence[str] = (),
) -> tuple[Fleet, Sandbox]:
    import sandbox
    from infra.fleet import find_fleet_file, load_fleet
    from infra.release.binaries import upstream_of
    from infra.release.downloads import MIRROR_VARIABLE
    from infra.release.support import minor_of
    from kubespoke.operations.demo import deploy as deployment
    from kubespoke.operations.demo.images import add_images
    from kubespoke.operations.demo.shell import Shell
    from kubespoke.operations.demo.stand_ins import named_by
    from sandbox.hosts import vm_image
    from sandbox.stand_ins import StandIns
    from sandbox.toolchain import binaries, mirror
    from sandbox.toolchain.images import NETWORK, building, host_image

    path = find_fleet_file(file).resolve()
    fleet = load_fleet(file)
    if hosts and (reason := sandbox.why_hosts_cannot_boot()):
        reporter.note(f"Running as --no-hosts: {reason}")
        hosts = False
    running, plans = sandbox.current(), deployment.plans_by_wave(fleet)
    build = build or bool(running and MIRROR_VARIABLE in running.environment)
    environment = {"KUBESPOKE_FLEET": str(path)}
    environment |= {MIRROR_VARIABLE: mirror.mirror_url()} if build else {}
    named = {name for plan in plans for name in deployment.host_names(plan)}
    if unknown := set(vms) - named:
        raise BadInputError(
            f"no host is named {min(unknown)}; choose from {', '.join(sorted(named))}"
        )
    if running and (running.environment, running.has_hosts) != (environment, hosts):
        raise sandbox.already_running(running.state)

    # The sandbox has no uplink, so all that hosts and the prepare step need must be here first.
    built = [plan for plan in plans if build and plan.binaries == "upstream"]
    mirror.publish([each for plan in built for each in upstream_of(plan)], reporter.note)
    amis = {plan.image for plan in plans} | {pool.image for plan in plans for pool in plan.pools}
    with building({NETWORK, *map(host_image, amis)} if hosts else (), reporter.note):
        deployment.stock_cache(fleet, reporter, with_upstream=not build)
        binaries.install(with_images=False, report=reporter.note)
    if hosts:
        add_images(plans, reporter.note)
    if vms:
        vm_image.build(reporter.note)
    running = running or sandbox.start(
        project=deployment.project_for(path),
        environment=environment,
        hosts=hosts,
        report=reporter.note,
        built=build,
        kubernetes=max((plan.kubernetes for plan in built), key=minor_of, default=""),
    )
    if vms:
        running.state.write("vms", list(vms))
    shell = Shell(running.command)
    shell.run(*StandIns(**named_by(fleet, plans)).command())
    if deploy:
        deployment.deploy_fleet(fleet, shell, reporter)
        if hosts and not fleet.hub.vpn:
            reporter.note("hub.vpn is off, so the operator's machine cannot reach the clusters.")
        elif hosts:
            seconds = deployment.EMULATED_BOOT_SECONDS if vms else deployment.BOOT_SECONDS
            for plan in plans:
                deployment.wait_until_serving(plan, shell, reporter, seconds)
                deployment.deploy_addons(plan, shell, reporter)
    return fleet, running

"""Starting a sandbox in the background, finding it again, and removing every trace of it."""

import os
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from infra.errors import KubespokeError
from infra.release.downloads import cache_directory
from sandbox import processes
from sandbox.handle import Sandbox
from sandbox.kernel import cgroups, loop_devices
from sandbox.network.addresses import CLOUD_PORT, ROUTER
from sandbox.registry.store import Store
from sandbox.requirements import why_hosts_cannot_boot
from sandbox.state import Claim, State, state_directory
from sandbox.waiting import wait_for
from sandbox.workstation.environment import scrubbed

if TYPE_CHECKING:
    from sandbox.toolchain.binaries import Toolchain

# Whatever the supervisor mounts, plugs or starts lies in these namespaces, and so ends with it.
ISOLATED = ("unshare", "--mount", "--pid", "--net", "--fork", "--kill-child", "--mount-proc")


def current() -> Sandbox | None:
    state = State(state_directory())
    claim, running = state.claim, state.read("running")
    if not (claim and running and (leader := processes.find(running["pid"], claim.token))):
        return None
    # `unshare` outlasts a killed supervisor for as long as a frozen host cannot die.
    if running["has_hosts"] and not processes.has_living_child(leader, claim.token):
        return None
    project = Path(running.pop("project"))
    return Sandbox(state=state, token=claim.token, project=project, **running)


def start(
    *,
    project: Path,
    environment: Mapping[str, str],
    hosts: bool,
    report: Callable[[str], None],
    built: bool = False,
    kubernetes: str = "",
) -> Sandbox:
    """`built` and `kubernetes` choose its tools, as for `toolchain.binaries.install`."""
    # Slow to import, and only needed here.
    from sandbox.registry.images import add_stand_ins
    from sandbox.toolchain.binaries import install

    if hosts and (reason := why_hosts_cannot_boot()):
        raise KubespokeError(reason)
    state = State(state_directory())
    with state.locked():
        _make_room(state, report)
    toolchain = install(with_images=hosts, report=report, built=built, kubernetes=kubernetes)
    if hosts:
        add_stand_ins(Store(), report)
    with state.locked():
        _make_room(state, report)  # another start may have got there during the downloads
        report("starting the emulated AWS account")
        try:
            claim = state.create([each.home for each in cgroups.hierarchies()] if hosts else [])
            return _launch(state, claim, toolchain, project.resolve(), environment)
        except BaseException:
            _clear(state)
            raise


def stop() -> bool:
    """Removes the sandbox, running or crashed, and says whether there was one."""
    state = State(state_directory())
    if not state.claim:
        return False
    with state.locked():
        return _clear(state)


def already_running(state: State) -> KubespokeError:
    return KubespokeError(
        f"a sandbox is already running in {state.directory}; `kubespoke sandbox down` removes it"
    )


def _make_room(state: State, report: Callable[[str], None]) -> None:
    if current():
        raise already_running(state)
    if _clear(state):
        report("cleared the remains of an earlier sandbox")
    state.require_vacant()


def _launch(
    state: State, claim: Claim, toolchain: "Toolchain", project: Path, added: Mapping[str, str]
) -> Sandbox:
    from sandbox.cloud.clients import client_environment
    from sandbox.workstation.setup import furnish

    if images := toolchain.images:
        arguments = (state.directory, images.appliances)
        argv = [*ISOLATED, *processes.python("sandbox.supervisor", *arguments)]
        name, address = "supervisor", ROUTER
    else:
        argv = processes.python("sandbox.cloud", "--listen", "127.0.0.1:0")
        name, address = "cloud", "127.0.0.1"
    own = client_environment(address, CLOUD_PORT) | {processes.TOKEN_VARIABLE: claim.token}
    # The server runs in /, from where a relative path would lead to another cache.
    own["KUBESPOKE_CACHE"] = str(cache_directory())
    pid, port = _spawn(argv, scrubbed(os.environ) | own, state / "port", state.log(name))
    settings = furnish(state, toolchain, project) | client_environment(address, port)
    running = {
        "pid": pid,
        "has_hosts": images is not None,
        "project": str(project),
        "environment": dict(added),
        "settings": settings,
    }
    state.write("running", running)
    return wait_for("the sandbox to start", current, seconds=5)


def _spawn(argv: list[str], env: dict[str, str], output: Path, log: Path) -> tuple[int, int]:
    """Starts a server away from the terminal. Returns its pid and the port that it prints."""
    with output.open("w") as stdout, log.open("a") as stderr:
        server = subprocess.Popen(
            argv,
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            umask=0o022,
        )

    def port() -> str | None:
        if server.poll() is not None:
            raise KubespokeError(f"the sandbox failed to start:\n{log.read_text()[-2000:]}")
        line, complete, _ = output.read_text().partition("\n")
        return line if complete else None

    return server.pid, int(wait_for("the emulated account to answer", port, seconds=120))


def _clear(state: State) -> bool:
    if not (claim := state.claim):
        return False
    if os.environ.get(processes.TOKEN_VARIABLE) == claim.token:
        raise KubespokeError("a sandbox cannot remove itself; leave `sandbox exec` first")
    (state / "running.json").unlink(missing_ok=True)
    cgroup = cgroups.Cgroup(tuple(map(Path, claim.cgroups)))
    cgroup.kill()
    processes.kill_all(claim.token)
    cgroup.remove()
    wait_for("the volumes to be let go", lambda: not loop_devices.any_under(state.directory))
    state.remove(claim)
    return True

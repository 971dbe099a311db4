"""The process that keeps a cluster's simulated nodes alive, until the sandbox goes down."""

import subprocess
from collections.abc import Callable
from contextlib import suppress

import psutil

from infra.errors import BadInputError, KubespokeError
from sandbox import processes
from sandbox.handle import Sandbox

_MODULE = "sandbox.nodes"


def simulate_nodes(
    sandbox: Sandbox,
    cluster: str,
    count: int,
    *,
    pool: str | None,
    renew_seconds: int,
    progress: Callable[[int], None],
) -> None:
    """Returns once the cluster has just this many. The nodes of an earlier call are taken over."""
    if not sandbox.has_hosts:
        raise BadInputError("there is no API for nodes to join: this sandbox runs without hosts")
    record = f"nodes-{cluster}"
    _stop(sandbox, record)
    options = (f"--renew-seconds={renew_seconds}", *([f"--pool={pool}"] if pool else []))
    command = sandbox.command(processes.python(_MODULE, *options, "--", cluster, count))
    log = sandbox.state.log(record)
    with log.open("w") as errors:
        keeper = subprocess.Popen(
            command.argv,
            env=command.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )
    sandbox.state.write(record, {"pid": keeper.pid})
    for joined in map(int, keeper.stdout or ()):
        progress(joined)
        if joined == count:
            return
    keeper.wait()
    raise KubespokeError(
        f"cannot simulate nodes in {cluster}: {log.read_text()[-1000:].strip()}; "
        "`kubespoke sandbox up` deploys the cluster and renews its context"
    )


def _stop(sandbox: Sandbox, record: str) -> None:
    earlier = sandbox.state.read(record)
    if earlier and (keeper := processes.find(earlier["pid"], sandbox.token)):
        with suppress(psutil.NoSuchProcess):
            if _MODULE in keeper.cmdline():
                keeper.kill()

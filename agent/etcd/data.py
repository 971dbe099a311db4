"""What is on a member's volume. No task deletes etcd's data: it is set aside."""

import shutil
from typing import Literal

from agent.boot.host import Host
from agent.etcd import disk
from agent.etcd.bootstrap import WRITE_AHEAD_LOG
from infra.errors import KubespokeError
from infra.plan.spec import ETCD_DATA_DIRECTORY, ETCD_MOUNT

ASIDE = f"{ETCD_MOUNT}/aside"
KEPT_ASIDE = 3
"""With these, a database, a snapshot and a restored copy, the smallest disk still has room."""

Content = Literal["data", "empty", "unformatted", "damaged"]


def content(host: Host) -> Content:
    if disk.is_unformatted(host):
        return "unformatted"
    try:
        disk.open_volume(host)
        return "data" if host.path(WRITE_AHEAD_LOG).exists() else "empty"
    except KubespokeError as error:
        print(error)
        return "damaged"
    except OSError as error:
        # It failed while it was mounted. A new host mounts it afresh, and may find it whole.
        print(error)
        return "data"


def make_usable(host: Host) -> None:
    """Formats a volume that cannot be mounted. Only an operator's order leads here."""
    if content(host) in ("unformatted", "damaged"):
        disk.erase(host)
        disk.open_volume(host)


def set_aside(host: Host, label: str | None) -> None:
    """Moves the data to `aside/<label>`. Labels begin with the time.

    If that exists, an interrupted run saved the real data there, and this is that run's leftover.
    """
    data, aside = host.path(ETCD_DATA_DIRECTORY), host.path(ASIDE)
    if label and host.path(WRITE_AHEAD_LOG).exists() and not (aside / label).exists():
        aside.mkdir(mode=0o700, exist_ok=True)
        data.rename(aside / label)
        for old in sorted(aside.iterdir())[:-KEPT_ASIDE]:
            shutil.rmtree(old)
    elif data.exists():
        # By way of another name, so that a crash leaves etcd no part of it to start from.
        doomed = data.with_name("doomed")
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(data.rename(doomed))

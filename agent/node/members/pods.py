"""A job's pod, through the kubelet's directories. The other end is spokes/jobs/member.sh.

The pod can put anything in its volume, and this runs as root. So it reads only names there, and
opens only files that it has just made.
"""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

from infra.protocol.members import RUN_VOLUME, Progress

_EXITED = re.compile(r"exited-([0-9]{1,9})-([0-9]{1,3})")
_MEMBERS = b"# The job's members\n"
_OWN_HOSTS_BYTES = 64 * 1024


@dataclass(kw_only=True)
class Pod:
    namespace: str
    name: str
    uid: str
    directory: Path
    logs: Path

    @property
    def volume(self) -> Path:
        return self.directory / "volumes/kubernetes.io~empty-dir" / RUN_VOLUME

    def run(self, attempt: int, addresses: list[str]) -> None:
        checked = [str(ip_address(each)) for each in addresses]
        self._name_members(checked)
        self._write("hosts", "".join(f"{address}\n" for address in checked))
        self._write("order", f"run {int(attempt)}\n")

    def stop(self, attempt: int, grace: int) -> None:
        self._write("order", f"stop {int(attempt)} {grace}\n")

    def progress(self, attempt: int, hang_seconds: float | None) -> Progress:
        names, code, at = [each.name for each in self.volume.iterdir()], None, 0.0
        for exited in filter(None, map(_EXITED.fullmatch, names)):
            if int(exited[1]) == attempt:
                code, at = int(exited[2]), (self.volume / exited[0]).lstat().st_mtime
        # Each attempt begins with a line of its own.
        spoke = (each.stat().st_mtime for each in self.logs.glob("*/*.log"))
        quiet = time.time() - max(spoke, default=time.time()) if hang_seconds else 0
        return Progress(
            attempt=attempt,
            exit_code=code,
            exited_at=at,
            silent=f"started-{attempt}" in names and quiet > (hang_seconds or 0),
            stopped=f"stopped-{attempt}" in names,
        )

    def _name_members(self, addresses: list[str]) -> None:
        """In the pod's /etc/hosts, which is mounted and so must be changed in place."""
        job = self.name.rpartition("-")[0]
        lines = "".join(f"{address}\t{job}-{rank}\n" for rank, address in enumerate(addresses))
        with (self.directory / "etc-hosts").open("r+b") as file:
            own = file.read(_OWN_HOSTS_BYTES).partition(_MEMBERS)[0]
            file.seek(len(own))
            file.write(_MEMBERS + lines.encode())
            file.truncate()

    def _write(self, name: str, text: str) -> None:
        descriptor, draft = tempfile.mkstemp(dir=self.volume)
        with os.fdopen(descriptor, "w", encoding="ascii") as file:
            os.fchmod(descriptor, 0o644)
            file.write(text)
        Path(draft).rename(self.volume / name)


def members_on(root: Path) -> Iterator[Pod]:
    """The kubelet names a pod's directory of logs for its namespace, its name and its uid."""
    for logs in (root / "var/log/pods").glob("*_*_*"):
        namespace, name, uid = logs.name.split("_", 2)
        directory = root / "var/lib/kubelet/pods" / uid
        pod = Pod(namespace=namespace, name=name, uid=uid, directory=directory, logs=logs)
        if pod.volume.exists():
            yield pod

"""What is polled besides the GPUs: services, disks, EFA devices and EC2's notices."""

import asyncio
import errno
import json
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from pathlib import Path

from agent.node.metadata import metadata
from infra.protocol.health import Fault, Remedy, worst

ANSWER_SECONDS = 10
FULL_BYTES = 100 << 20
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

Reader = Callable[[], Awaitable[Fault | None]]


@dataclass(kw_only=True)
class Check:
    """One bad reading is no fault. It counts once it has held for so many reads and seconds."""

    read: Reader
    reads: int = 3
    seconds: float = 0
    lasting: bool = False
    """Only a reboot ends such a fault, whatever is read later."""
    once_well: bool = False
    """Until it has been well once, it is taken to be starting."""
    _bad: int = 0
    _since: float = 0

    def judge(self, reading: Fault | None, now: float) -> Fault | None:
        if reading is None:
            self._bad, self.once_well = 0, False
        elif not self.once_well:
            self._since, self._bad = self._since if self._bad else now, self._bad + 1
        return reading if self._bad >= self.reads and now - self._since >= self.seconds else None


async def kubelet(port: int) -> Fault | None:
    request = b"GET /healthz HTTP/1.0\r\n\r\n"
    answer = await _ask(asyncio.open_connection("127.0.0.1", port), request)
    if answer.startswith(b"HTTP/1.0 200"):
        return None
    message = "the kubelet fails its health check" if answer else "the kubelet gives no answer"
    return Fault(reason="KubeletHung", message=message, remedy=Remedy.REBOOT)


async def containerd(socket: Path) -> Fault | None:
    """A gRPC server that runs answers the preface of HTTP/2."""
    if await _ask(asyncio.open_unix_connection(socket), _HTTP2_PREFACE):
        return None
    return Fault(
        reason="ContainerdHung", message="containerd gives no answer", remedy=Remedy.REBOOT
    )


async def _ask(
    connecting: Awaitable[tuple[asyncio.StreamReader, asyncio.StreamWriter]], request: bytes
) -> bytes:
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            reader, writer = await connecting
            try:
                writer.write(request)
                return await reader.read(1024)
            finally:
                writer.close()
    except OSError:
        return b""


async def disk(directory: Path) -> Fault | None:
    def write() -> None:
        if shutil.disk_usage(directory).free < FULL_BYTES:  # root could still write its reserve
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
            file.write(bytes(4096))

    try:
        await asyncio.to_thread(write)
    except OSError as error:
        message = f"cannot write in {directory}: {error.strerror}"
        if error.errno == errno.ENOSPC:  # a pod may have filled it, and the kubelet evicts that
            return Fault(reason="DiskFull", message=message, remedy=Remedy.REPLACE, due=None)
        if error.errno in (errno.EIO, errno.EROFS):
            return Fault(reason="DiskFailed", message=message, remedy=Remedy.REPLACE)
    return None


async def efa(devices: Path, expected: int) -> Fault | None:
    if (found := len(list(devices.glob("uverbs*")))) >= expected:
        return None
    message = f"it has {found} of {expected} EFA devices"
    return Fault(reason="EfaMissing", message=message, remedy=Remedy.REBOOT)


async def notices() -> Fault | None:
    paths = ("events/maintenance/scheduled", "spot/instance-action")
    return notice_in(*[await asyncio.to_thread(metadata, path) for path in paths])


def notice_in(scheduled: str, spot: str) -> Fault | None:
    faults = [
        Fault(
            reason="Maintenance",
            message=f"EC2 plans {event['Code']} from {event['NotBefore']}",
            remedy=Remedy.REPLACE,
            due=parsedate_to_datetime(event["NotBefore"]).timestamp(),
        )
        for event in json.loads(scheduled or "[]")
        if event["State"] not in ("completed", "canceled")
    ]
    if spot:
        when = json.loads(spot)["time"]
        due, message = datetime.fromisoformat(when).timestamp(), f"EC2 takes it back at {when}"
        faults.append(Fault(reason="SpotNotice", message=message, remedy=Remedy.NONE, due=due))
    return worst(faults)

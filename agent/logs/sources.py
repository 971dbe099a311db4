"""The two logs. Each gives what follows a position, in batches that bound the shipper's memory."""

import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from agent.channel.journal import FIELDS, entry_of
from infra.errors import KubespokeError
from infra.protocol.logs import OTHER_UNITS, PEOPLE, SYSTEM, SYSTEM_USERS

MAX_BYTES = 16 << 20
MAX_ENTRIES = 10_000

Position = dict[str, Any]

# JSON escapes the quotes in a caller's text, so no request can spell these itself.
_SYSTEM_USER = f'"user":{{"username":"{SYSTEM_USERS}'.encode()
_IMPERSONATES = b'"impersonatedUser":'


@dataclass(frozen=True)
class Batch:
    lines: dict[str, list[bytes]]
    """By their folder in the bucket."""
    end: Position
    more: bool


@dataclass(frozen=True)
class AuditLog:
    """The API server renames a full log to `audit-TIME.log`, and begins another."""

    path: Path

    def read(self, position: Position) -> Batch:
        finished, offset = position.get("finished", ""), position.get("offset", 0)
        with ExitStack() as stack:
            # Opened before the listing, so that a rotation between the two shows in the listing.
            file = stack.enter_context(self.path.open("rb")) if self.path.exists() else None
            every = self.path.parent.glob(f"{self.path.stem}-*{self.path.suffix}")
            if rotated := min((each for each in every if each.name > finished), default=None):
                file = stack.enter_context(rotated.open("rb"))
            if file is None:
                return Batch({}, position, more=False)
            file.seek(offset)
            lines = file.readlines(MAX_BYTES)
            # Or a power cut could leave the log shorter than our position in it.
            os.fsync(file.fileno())
        if rotated and not lines:
            return Batch({}, {"finished": rotated.name, "offset": 0}, more=True)
        more = bool(rotated) or sum(map(len, lines)) >= MAX_BYTES
        if not rotated and lines and not lines[-1].endswith(b"\n"):
            lines.pop()  # the server is still writing it
        folders = defaultdict(list)
        for line in lines:
            own = _SYSTEM_USER in line and _IMPERSONATES not in line
            folders[SYSTEM if own else PEOPLE].append(line)
        return Batch(folders, {"finished": finished, "offset": offset + sum(map(len, lines))}, more)


@dataclass(frozen=True)
class Journal:
    folder: str
    units: Collection[str]

    def read(self, position: Position) -> Batch:
        command = ["journalctl", "--quiet", "--all", "--output=json"]
        command.append(f"--output-fields={FIELDS},UNIT,_SYSTEMD_UNIT")
        if position:
            command.append(f"--after-cursor={position['cursor']}")
        with subprocess.Popen(command, stdout=subprocess.PIPE) as journal:
            entries = list(map(json.loads, islice(journal.stdout or (), MAX_ENTRIES)))
            if more := len(entries) == MAX_ENTRIES:
                journal.kill()
        if journal.returncode and not more:
            raise KubespokeError(f"journalctl failed with status {journal.returncode}")
        folders = defaultdict(list)
        for fields in entries:
            # systemd's own lines about a unit name it in UNIT.
            unit = str(fields.get("UNIT") or fields.get("_SYSTEMD_UNIT")).removesuffix(".service")
            folder = f"{self.folder}/{unit if unit in self.units else OTHER_UNITS}"
            folders[folder].append(json.dumps(entry_of(fields)).encode() + b"\n")
        return Batch(folders, {"cursor": entries[-1]["__CURSOR"]} if entries else position, more)

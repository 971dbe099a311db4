"""A member's log, which holds all attempts that its pod has seen, and the copies that outlast it.

Each line starts with the kubelet's timestamp.
"""

import base64
import gzip
import re
from collections import defaultdict
from dataclasses import dataclass, field

from infra.protocol.objects import Object

CUT = "[kubespoke: earlier lines were not kept]"
LOST = "[kubespoke: the log could not be read before its pod or its node went]"

_LINE = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)) (.*)", re.DOTALL)
# member.sh prints it. The last attempt's last line may have had no end.
_START = re.compile(r"(.*)\[kubespoke: attempt ([0-9]{1,9})\]", re.DOTALL)

Line = tuple[str, str]
"""Its timestamp and its text."""


@dataclass
class Part:
    lines: list[Line] = field(default_factory=list)
    from_start: bool = False


def kept_name(job: str, attempt: int) -> str:
    """A ConfigMap, with a key for each rank. The name gives the format's version."""
    return f"{job}.log-1.{attempt}"


def format_1_name(job: str) -> str:
    """A ConfigMap from a job's status of format 1, with the first pod's log by attempt."""
    return f"{job}-logs"


def lines_of(log: str) -> list[Line]:
    return [(found[1], found[2]) for found in map(_LINE.fullmatch, log.split("\n")) if found]


def by_attempt(log: str, latest: int) -> dict[int, Part]:
    """A log with no attempt's start in it is all of the `latest` one."""
    lines = lines_of(log)
    starts = (int(found[2]) for _, text in lines if (found := _START.fullmatch(text)))
    attempt, parts = next(starts, latest + 1) - 1, defaultdict[int, Part](Part)
    for stamp, text in lines:
        if not (start := _START.fullmatch(text)):
            parts[attempt].lines.append((stamp, text))
            continue
        if start[1]:
            parts[attempt].lines.append((stamp, start[1]))
        parts[attempt := int(start[2])].from_start = True
    return dict(parts)


def encode(lines: list[Line], most_bytes: int, *, whole: bool) -> str:
    """Its end, as a value of a ConfigMap's `binaryData`."""
    kept: list[Line] = []
    for stamp, text in reversed(lines):
        content = text.encode()
        if (most_bytes := most_bytes - len(stamp) - len(content)) < 0:
            # A progress bar is one line without end.
            kept.append((stamp, content[-most_bytes:].decode(errors="ignore")))
            whole = False
            break
        kept.append((stamp, text))
    if kept and not whole:
        kept.append((kept[-1][0], CUT))
    log = "".join(f"{stamp} {text}\n" for stamp, text in reversed(kept))
    return base64.b64encode(gzip.compress(log.encode())).decode()


def decode(config_map: Object, rank: int) -> list[Line] | None:
    if (value := config_map.get("binaryData", {}).get(str(rank))) is None:
        return None
    return lines_of(gzip.decompress(base64.b64decode(value)).decode())

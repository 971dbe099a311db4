"""A host's units and journal, as systemd reports them."""

import json
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from infra.errors import BadInputError, KubespokeError
from infra.protocol.channel import LogQuery

MAX_MESSAGE = 4096
COMMAND_SECONDS = 10
FIELDS = "MESSAGE,SYSLOG_IDENTIFIER,_COMM"


def read_logs(own_units: Sequence[str], query: LogQuery) -> dict[str, Any]:
    units = _states([query.unit] if query.unit else own_units)
    # One of our own may be missing for a reason: an idle member never installs etcd's.
    if query.unit and units[0]["state"] == "absent" and units[0]["name"] not in own_units:
        raise BadInputError(f"there is no unit {query.unit}; try {', '.join(own_units)}")
    journal = _output(*journalctl(query))
    # Not splitlines(), which also splits at characters that JSON leaves bare in a string.
    entries = [entry_of(json.loads(line)) for line in journal.split("\n") if line]
    return {"units": units, "journal": entries}


def journalctl(query: LogQuery) -> list[str]:
    chosen = [f"--lines={query.lines}", *([f"--unit={query.unit}"] if query.unit else [])]
    return ["journalctl", "--quiet", "--all", "--output=json", f"--output-fields={FIELDS}", *chosen]


def _states(names: Sequence[str]) -> list[dict[str, Any]]:
    wanted = "--property=Id,LoadState,ActiveState,SubState,NRestarts,StateChangeTimestamp"
    blocks = _output("systemctl", "show", wanted, "--", *names).strip().split("\n\n")
    return [_state(dict(line.split("=", 1) for line in block.splitlines())) for block in blocks]


def _state(unit: dict[str, str]) -> dict[str, Any]:
    return {
        "name": unit["Id"].removesuffix(".service"),
        "state": "absent" if unit["LoadState"] == "not-found" else unit["ActiveState"],
        "detail": unit["SubState"],
        "since": unit.get("StateChangeTimestamp", ""),
        "restarts": int(unit.get("NRestarts", 0)),
    }


def entry_of(fields: dict[str, Any]) -> dict[str, str]:
    time = datetime.fromtimestamp(int(fields["__REALTIME_TIMESTAMP"]) / 1e6, UTC)
    return {
        "time": time.isoformat(timespec="milliseconds"),
        "source": _text(fields.get("SYSLOG_IDENTIFIER") or fields.get("_COMM")),
        "message": _text(fields.get("MESSAGE")),
    }


def _text(value: Any) -> str:
    """The journal gives unprintable text as a list of bytes, and a repeated field as a list."""
    if isinstance(value, list):
        is_bytes = all(isinstance(each, int) for each in value)
        value = bytes(value).decode(errors="replace") if is_bytes else " ".join(map(_text, value))
    return str(value or "")[:MAX_MESSAGE]


def _output(*command: str) -> str:
    try:
        result = subprocess.run(command, capture_output=True, timeout=COMMAND_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise KubespokeError(f"{command[0]} failed: {error}") from error
    if result.returncode:
        raise KubespokeError(
            f"{command[0]} failed: {result.stderr.decode(errors='replace').strip()}"
        )
    return result.stdout.decode(errors="replace")

"""What a role needs from the bucket. Keys are hashes of inputs, so naming downloads nothing."""

import hashlib
import io
import tomllib
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from infra.release.downloads import Download, fetch
from infra.release.programs import Program

SOURCE_ROOT = Path(__file__).parents[2]

# An agent holds its own role's code and no other's, so an edit for one role rolls no other.
_SHARED_SOURCES = (
    "agent/__init__.py",
    "agent/boot/*.py",
    "agent/channel/*.py",
    "agent/serving.py",
    "infra/__init__.py",
    "infra/errors.py",
    "infra/files.py",
    "infra/keys/*.py",
    "infra/plan/__init__.py",
    "infra/plan/ports.py",
    "infra/plan/spec.py",
    "infra/protocol/*.py",
    "infra/release/__init__.py",
    "infra/release/bucket.py",
)
_LOGS = ("agent/logs/*.py", "infra/protocol/logs.py")
_ROLE_SOURCES = {
    "api": (*_LOGS, "infra/protocol/gangs.py"),
    "cache": _LOGS,
    "etcd": _LOGS,
    "monitor": (*_LOGS, "infra/protocol/monitor.py"),
}


@dataclass(frozen=True, kw_only=True)
class RoleRelease:
    agent: dict[str, str]
    """S3 key to SHA-256."""
    programs: dict[str, str]
    """Name to S3 key."""
    objects: dict[str, Callable[[], bytes]]
    """How to get the content of each of those keys."""


def role_release(role: str, programs: Iterable[Program], mirror: str | None = None) -> RoleRelease:
    source = agent_archive(role)
    digest = hashlib.sha256(source).hexdigest()
    source_key = f"release/{digest[:16]}/agent-{role}.zip"
    wheels = {f"release/{wheel.sha256[:16]}/{wheel.name}": wheel for wheel in agent_libraries()}
    by_key = {program.key: program for program in programs}
    return RoleRelease(
        agent={source_key: digest} | {key: wheel.sha256 for key, wheel in wheels.items()},
        programs={program.name: key for key, program in by_key.items()},
        objects={source_key: lambda: source}
        | {key: partial(_read_wheel, wheel, mirror) for key, wheel in wheels.items()}
        | {key: partial(program.read, mirror) for key, program in by_key.items()},
    )


@cache
def agent_libraries() -> tuple[Download, ...]:
    pins = tomllib.loads(Path(__file__).with_name("agent_libraries.toml").read_text())
    return tuple(Download(**pin) for pin in pins.values())


@cache
def agent_archive(role: str) -> bytes:
    """The same bytes on every machine: no times, no modes and no compressor's whims."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for pattern in (*_SHARED_SOURCES, f"agent/{role}/**/*.py", *_ROLE_SOURCES.get(role, ())):
            for path in sorted(SOURCE_ROOT.glob(pattern)):
                entry = zipfile.ZipInfo(path.relative_to(SOURCE_ROOT).as_posix())
                entry.create_system = 3
                archive.writestr(entry, path.read_text(encoding="utf-8"))
    return content.getvalue()


def _read_wheel(wheel: Download, mirror: str | None) -> bytes:
    return fetch(wheel.through(mirror)).read_bytes()

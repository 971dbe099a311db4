"""What a host needs from the bucket. Keys are hashes of inputs, so naming downloads nothing."""

import hashlib
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

from infra.plan.instance_types import Architecture
from infra.plan.spec import HostSpec
from infra.release.agent_source import agent_source
from infra.release.binaries import Binary
from infra.release.downloads import Download, fetch
from infra.release.prepare import Objects


@dataclass(frozen=True)
class Binaries:
    keys: dict[str, str]
    """Name to S3 key."""
    objects: Objects

    @classmethod
    def of(cls, binaries: Iterable[Binary], mirror: str | None = None) -> Self:
        by_key = {binary.key: binary for binary in binaries}
        return cls(
            {binary.name: key for key, binary in by_key.items()},
            {key: partial(binary.read, mirror) for key, binary in by_key.items()},
        )


def with_agent(
    spec: HostSpec, mirror: str | None = None, architecture: Architecture = "amd64"
) -> tuple[HostSpec, Objects]:
    """The spec with the code that it runs and that code's libraries, and all three as objects."""
    source = agent_source(spec)
    digest = hashlib.sha256(source.archive).hexdigest()
    source_key = f"release/{digest[:16]}/agent-{spec.role}.zip"
    libraries = agent_libraries(source.libraries, architecture)
    wheels = {f"release/{wheel.sha256[:16]}/{wheel.name}": wheel for wheel in libraries}
    spec = replace(spec, agent={source_key: digest} | {k: v.sha256 for k, v in wheels.items()})
    return spec, {
        spec.key: spec.encode,
        source_key: lambda: source.archive,
        **{key: partial(_read_wheel, wheel, mirror) for key, wheel in wheels.items()},
    }


def agent_libraries(
    imported: Iterable[str] | None = None, architecture: Architecture = "amd64"
) -> list[Download]:
    """The wheels for these top-level modules, or else all."""
    pins = _pins()
    names = {name for module in imported or pins["imports"] for name in pins["imports"][module]}
    wheels = (pin for name, pin in pins.items() if name.partition("-cp3")[0] in names)
    return [Download(**pin.get(architecture, pin)) for pin in wheels]


@cache
def _pins() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("agent_libraries.toml").read_text())


def _read_wheel(wheel: Download, mirror: str | None) -> bytes:
    return fetch(wheel.through(mirror)).read_bytes()

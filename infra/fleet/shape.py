"""Words what pydantic finds wrong with single keys and values."""

from difflib import get_close_matches
from typing import Any, cast, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from infra.fleet.addons import GuardRails
from infra.fleet.cache import Cache
from infra.fleet.model import Cluster, ControlPlane, Fleet, Hub, Pool
from infra.fleet.report import FieldPath, Report
from infra.fleet.section import Section

_HOMES: dict[type[Section], str] = {
    Cluster: "in a cluster or under defaults",
    ControlPlane: "under a cluster's control_plane",
    Pool: "in a pool",
    GuardRails: "under a cluster's guard_rails",
    Cache: "under a cluster's cache",
    Hub: "under hub",
    Fleet: "at the top of the file",
}


def report_shape(error: ValidationError, report: Report, *, defaults: bool = False) -> None:
    prefix = ("defaults",) if defaults else ()
    meant: set[FieldPath] = set()
    missing: list[FieldPath] = []
    for found in error.errors(include_url=False):
        path = (*prefix, *found["loc"])
        if found["type"] == "missing":
            missing.append(path)
        elif found["type"] == "extra_forbidden":
            fix, key = _for_unknown(str(path[-1]), _section_at(path[:-1]))
            report.key(path, f"is not a known key here; {fix}")
            meant.add((*path[:-1], key))
        elif path[-1] == "[key]":
            report.key(path[:-1], _refusal(found))
        else:
            report.value(path, _refusal(found))
    for path in missing:
        # Defaults need not be complete, and a misspelt key is one mistake, not two.
        if not defaults and path not in meant:
            shared = path[0] == "clusters" and path[2:] in (("kubernetes",), ("image",))
            report.value(path, f"is missing; add it{' here or under defaults' if shared else ''}")


def _refusal(found: ErrorDetails) -> str:
    if found["type"] == "value_error":
        return str(found["ctx"]["error"])
    if found["type"] == "tuple_type":
        return "is not a list; write it as [first, second]"
    return "is not a mapping; write `key: value` lines, indented and without dashes"


def _for_unknown(key: str, section: type[Section]) -> tuple[str, str]:
    """The fix, and the key that was probably meant."""
    known = [*section.model_fields, *(["defaults"] if section is Fleet else [])]
    homes = [home for other, home in _HOMES.items() if key in other.model_fields]
    if close := get_close_matches(key.lower()[:70], known, n=1, cutoff=0.85 if homes else 0.6):
        return f"did you mean {close[0]}?", close[0]
    return f"it belongs {homes[0]}" if homes else f"the keys are {', '.join(known)}", key


def _section_at(path: FieldPath) -> type[Section]:
    section: Any = Fleet
    parts = iter(path)
    for part in parts:
        section = Cluster if part == "defaults" else section.model_fields[part].annotation
        if entries := get_args(section):  # a mapping from names to sections: skip the name
            section = (get_args(entries[1]) or entries[1:])[0]  # without its annotations
            next(parts)
    return cast(type[Section], section)

"""How an object's inputs differ from its last ones, and from what is live."""

from collections.abc import Iterator
from typing import Any

from sandbox.plugins.properties import Path, Properties, format_path

_IDENTITY = ("metadata.name", "metadata.namespace")
_IMMUTABLE = {
    "ClusterRoleBinding": ("roleRef",),
    "RoleBinding": ("roleRef",),
    "PriorityClass": ("value", "preemptionPolicy"),
    "Service": ("spec.clusterIP",),
    "Secret": ("type",),
    "Pod": ("spec",),
    "Job": ("spec.selector", "spec.template"),
    "DaemonSet": ("spec.selector",),
    "Deployment": ("spec.selector",),
    "StatefulSet": ("spec.selector", "spec.serviceName", "spec.podManagementPolicy"),
}
# The official plugin replaces these unless a setting says otherwise.
_MUTABLE_BY = {"ConfigMap": "enableConfigMapMutable", "Secret": "enableSecretMutable"}


def is_on(settings: Properties, name: str) -> bool:
    return settings.get(name) in (True, "true")


def differences(old: Any, new: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, (*path, index))
    elif old != new:
        yield path, "ADD" if old is None else "DELETE" if new is None else "UPDATE"


def replaces(kind: str, path: Path, settings: Properties) -> bool:
    fixed = [*_IDENTITY, *_IMMUTABLE.get(kind, ())]
    if kind in _MUTABLE_BY and not is_on(settings, _MUTABLE_BY[kind]):
        fixed += ["data", "binaryData", "stringData"]
    return any(format_path(path[:length]) in fixed for length in (1, 2))


def as_live(given: Any, live: Any) -> Any:
    """The live values of the fields that were given. What the server added is no drift."""
    if isinstance(given, dict) and isinstance(live, dict):
        return {
            key: as_live(value, live[key]) if key in live else value
            for key, value in given.items()
            # The server leaves out empty values, and never returns stringData.
            if key in live or not value or key == "stringData"
        }
    if isinstance(given, list) and isinstance(live, list) and len(given) == len(live):
        return list(map(as_live, given, live))
    return live

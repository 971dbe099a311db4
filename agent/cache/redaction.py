"""Every pod may read the cache, so it holds no pod's commands or variables."""

from typing import Any

_CONTAINERS = ("containers", "initContainers", "ephemeralContainers")
_PRIVATE = (
    "env",
    "command",
    "args",
    "lifecycle",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
)
_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def redact(document: dict[str, Any]) -> None:
    """In place: a pod, or a workload of any kind with pod templates."""
    # A PodTemplate has its pod under `template`, and a ControllerRevision under `data`.
    if _redact([document.get(key) for key in ("spec", "template", "data")]):
        document["metadata"].get("annotations", {}).pop(_APPLIED, None)  # a copy of all of it


def _redact(value: object) -> bool:
    """Whether it held any container."""
    found = False
    if isinstance(value, dict):
        for key in _CONTAINERS:
            for container in value[key] if isinstance(value.get(key), list) else ():
                found = True
                for name in _PRIVATE if isinstance(container, dict) else ():
                    container.pop(name, None)
        value = [each for key, each in value.items() if key not in _CONTAINERS]
    for each in value if isinstance(value, list) else ():
        found |= isinstance(each, dict | list) and _redact(each)
    return found

"""Why a host changes: what differs in its spec, and in what it is launched from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from infra.plan.names import KUBERNETES_TAG
from kubespoke.operations.changes.effect import moved
from kubespoke.operations.changes.steps import Step, Values

_LAUNCH = {"imageId": "image", "ami": "image", "instanceType": "instance type"}
_TOLD_OTHERWISE = ("userData", "tagSpecifications", "latestVersion", "defaultVersion", *_LAUNCH)


@dataclass(frozen=True)
class Specs:
    """By host, before and after. Both are empty if no spec changes."""

    old: Values
    new: Values

    @classmethod
    def among(cls, steps: Iterable[Step]) -> "Specs":
        release = next((step for step in steps if step.kind == "Release"), None)
        if release is None:
            return cls({}, {})
        return cls(release.old.get("specs", {}), release.new.get("specs", {}))

    def causes(self, host: str, *, binaries: bool = True) -> Iterator[str]:
        """Those that a person chose come first. etcd's list of initial members is no cause."""
        if not ((old := self.old.get(host)) and (new := self.new.get(host))):
            return
        for unit in _differing(old, new, "units"):
            before, after = (side["units"].get(unit, {}) for side in (old, new))
            flags = _differing(before, after, "flags") if before and after else []
            of = "" if unit in ("kube-apiserver", host.rpartition("-")[0]) else f" of {unit}"
            for flag in flags:
                values = (side.get("flags", {}).get(flag) for side in (before, after))
                yield from moved(f"flag {flag}{of}", *values)
            if not flags:
                yield f"unit {unit}"
        if binaries:
            yield from (f"binary {name}" for name in _differing(old, new, "programs"))
        yield from (f"file {path.rpartition('/')[2]}" for path in _differing(old, new, "files"))
        if _differing(old, new, "certificates") or _differing(old, new, "trust"):
            yield "certificates"
        if _differing(old, new, "agent"):
            yield "kubespoke's agent"


def host_causes(launch: Step | None, specs: Specs, host: str) -> list[str]:
    """`launch` is the step of a launch template or of an instance."""
    if launch is None or launch.op == "create":
        return list(specs.causes(host))
    upgrade = list(moved("Kubernetes", _version(launch.old), _version(launch.new)))
    causes = [
        cause
        for key, word in _LAUNCH.items()
        for cause in moved(word, launch.old.get(key), launch.new.get(key))
    ]
    others = [key for key in launch.keys if key not in _TOLD_OTHERWISE]
    return [*upgrade, *causes, *specs.causes(host, binaries=not upgrade), *others]


def _version(template: Values) -> str | None:
    tags = (each.get("tags", {}) for each in template.get("tagSpecifications", ()))
    return next((each[KUBERNETES_TAG] for each in tags if KUBERNETES_TAG in each), None)


def _differing(old: Values, new: Values, key: str) -> list[str]:
    before, after = old.get(key, {}), new.get(key, {})
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))

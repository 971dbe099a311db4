"""Priority classes. They order the queue and evict nobody, as one lost pod stops a whole job."""

from infra.plan.manifests import Manifest, manifest

DEFAULT = "normal"
_CLASSES = {
    "low": (-1000, "Starts when nothing else waits."),
    DEFAULT: (0, "For pods that name no class."),
    "high": (1000, "Takes the next free nodes."),
}


def objects() -> list[Manifest]:
    return [
        manifest(
            "scheduling.k8s.io/v1",
            "PriorityClass",
            name,
            value=value,
            preemptionPolicy="Never",
            description=description,
            globalDefault=name == DEFAULT,
        )
        for name, (value, description) in _CLASSES.items()
    ]

"""Keeps pods out of their node, whose AWS role and kubelet certificate they would get there."""

from collections.abc import Iterable

from infra.plan.manifests import Manifest
from spokes.addons.admission import CONTAINERS, check, literal, policy, writes

_RUNTIME_DEFAULTS = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP "
    "SETGID SETPCAP SETUID SYS_CHROOT"
)
# RDMA locks memory, NCCL pins threads, and profilers attach to their own pod's processes.
_FOR_TRAINING = ("IPC_LOCK", "SYS_NICE", "SYS_PTRACE", "SYS_RESOURCE")

_POD = (
    "request.kind.kind == 'Pod' ? object.spec : request.kind.kind == 'CronJob'"
    " ? object.spec.jobTemplate.spec.template.spec : object.spec.template.spec"
)


def objects(system_namespaces: Iterable[str], shared_paths: Iterable[str]) -> list[Manifest]:
    """`shared_paths` are where nodes mount their pools' filesystems."""
    paths = sorted(set(shared_paths))
    capabilities = literal([*_RUNTIME_DEFAULTS.split(), *_FOR_TRAINING])
    other_volume = (
        f"Name exactly {' or '.join(paths)}, with a subPath for what is below it"
        if paths
        else "Use an emptyDir, or a pool's filesystem"
    )
    checks = [
        *(
            _never(f"variables.pod.?{field}.orValue(false)", field, "Remove it")
            for field in ("hostNetwork", "hostPID", "hostIPC")
        ),
        _never(
            "variables.containers.exists(c, c.?ports.orValue([])"
            ".exists(p, p.?hostPort.orValue(0) != 0))",
            "hostPort",
            "Use the pod's own address, which the hub reaches",
        ),
        _never(
            "variables.containers.exists(c, c.?securityContext.?privileged.orValue(false))",
            "privileged",
            "Remove it",
        ),
        _never(
            "variables.containers.exists(c, c.?securityContext.?capabilities.?add.orValue([])"
            f".exists(added, !(added in {capabilities})))",
            "an added capability",
            f"Add only {', '.join(_FOR_TRAINING)}",
        ),
        # Not paths below these: the node would follow a link that someone left on the filesystem.
        _never(
            "variables.pod.?volumes.orValue([])"
            f".exists(v, has(v.hostPath) && !(v.hostPath.path in {literal(paths)}))",
            "hostPath",
            other_volume,
        ),
    ]
    return policy(
        "kubespoke-host-access",
        [
            writes("", "pods", operations=["CREATE"]),
            writes("", "pods/ephemeralcontainers", operations=["UPDATE"]),
            # Or their authors would see no error, and no pods.
            writes("apps", "daemonsets", "deployments", "statefulsets"),
            writes("batch", "cronjobs", "jobs"),
        ],
        checks,
        when={
            "not-system": f"!(request.namespace in {literal(list(system_namespaces))})",
            # One that predates the policy can still lose its finalizers.
            "new-spec": "oldObject == null || object.spec != oldObject.spec",
        },
        variables={"pod": _POD, "containers": CONTAINERS},
    )


def _never(condition: str, what: str, fix: str) -> Manifest:
    message = (
        f"{what} would open the node, and its AWS role, to this pod. {fix}, or list the "
        "namespace under guard_rails.system_namespaces in the fleet file"
    )
    return check(f"!({condition})", literal(message))

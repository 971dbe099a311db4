"""Keeps pods out of their node, whose AWS role and kubelet certificate they would get there."""

from collections.abc import Iterator

from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest
from spokes.addons.admission import CONTAINERS, check, literal, never, policy, writes
from spokes.addons.dcgm_exporter import RUNTIME_CLASS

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


_LEVEL = "pod-security.kubernetes.io/enforce"
_WORKLOADS = [
    writes("", "pods", operations=["CREATE"]),
    writes("", "pods/ephemeralcontainers", operations=["UPDATE"]),
    # Or their authors would see no error, and no pods.
    writes("apps", "daemonsets", "deployments", "statefulsets"),
    writes("batch", "cronjobs", "jobs"),
]
# One that predates the policy can still lose its finalizers.
_NEW_SPEC = {"new-spec": "oldObject == null || object.spec != oldObject.spec"}
_HOST_PORT = (
    "variables.containers.exists(c, c.?ports.orValue([]).exists(p, p.?hostPort.orValue(0) != 0))"
)


def objects(plan: ClusterPlan) -> Iterator[Manifest]:
    yield from _host_access(plan)
    yield from _privileged_label()
    if plan.binaries == "packaged":
        yield from _no_host_ports()


def _host_access(plan: ClusterPlan) -> list[Manifest]:
    paths = sorted({path for pool in plan.pools for path in pool.mounts})
    capabilities = literal([*_RUNTIME_DEFAULTS.split(), *_FOR_TRAINING])
    other_volume = (
        f"name exactly {' or '.join(paths)}, with a subPath for what is below it"
        if paths
        else "use an emptyDir, a PersistentVolumeClaim or a pool's filesystem"
    )
    adds = (
        "variables.containers.exists(c, c.?securityContext.?capabilities.?add.orValue([])"
        f".exists(added, !(added in {capabilities})))"
    )
    # Not paths below these: the node would follow a link that someone left on the filesystem.
    mounts = (
        "variables.pod.?volumes.orValue([])"
        f".exists(v, has(v.hostPath) && !(v.hostPath.path in {literal(paths)}))"
    )
    shares = ("hostNetwork", "hostPID", "hostIPC")
    privileged = "variables.containers.exists(c, c.?securityContext.?privileged.orValue(false))"
    all_gpus = f"variables.pod.?runtimeClassName.orValue('') == {literal(RUNTIME_CLASS)}"
    violations, refusal = never(
        {
            **{f"variables.pod.?{field}.orValue(false)": field for field in shares},
            privileged: "privileged",
            _HOST_PORT: "hostPort (use the pod's own address, which the hub reaches)",
            adds: f"an added capability (add only {', '.join(_FOR_TRAINING)})",
            mounts: f"hostPath ({other_volume})",
            all_gpus: f"the runtime class {RUNTIME_CLASS} (ask for nvidia.com/gpu)",
        },
        before=literal("this would open the node, and its AWS role, to the pod: "),
        after=literal(
            f". Remove each, or have an administrator label the namespace {_LEVEL}=privileged"
        ),
    )
    system = literal(list(plan.addons.system_namespaces))
    return policy(
        "kubespoke-host-access",
        _WORKLOADS,
        [refusal],
        namespaces={"key": _LEVEL, "operator": "NotIn", "values": ["privileged"]},
        when={"not-system": f"!(request.namespace in {system})", **_NEW_SPEC},
        variables={"pod": _POD, "containers": CONTAINERS, "violations": violations},
    )


def _privileged_label() -> list[Manifest]:
    """Whoever may create pods in kube-system gains nothing by the label."""

    def is_privileged(namespace: str) -> str:
        return f"{namespace}.metadata.?labels[?{literal(_LEVEL)}].orValue('') == 'privileged'"

    may = "authorizer.group('').resource('pods').namespace('kube-system').check('create').allowed()"
    refusal = (
        f"{_LEVEL}=privileged lets pods into their nodes, so only someone who may create pods in "
        "kube-system may set it; ask an administrator"
    )
    anew = f"{is_privileged('object')} && !(oldObject != null && {is_privileged('oldObject')})"
    return policy(
        "kubespoke-privileged-namespaces",
        [writes("", "namespaces", "namespaces/status", "namespaces/finalize")],
        [check(may, literal(refusal))],
        when={"newly-privileged": anew},
    )


def _no_host_ports() -> list[Manifest]:
    """Its portmap plugin is too old for nftables, and nodes have no iptables."""
    refusal = "a hostPort needs `binaries: upstream` in the fleet file; use that, or hostNetwork"
    works = f"variables.pod.?hostNetwork.orValue(false) || !{_HOST_PORT}"
    return policy(
        "kubespoke-no-host-ports",
        _WORKLOADS,
        [check(works, literal(refusal))],
        when=_NEW_SPEC,
        variables={"pod": _POD, "containers": CONTAINERS},
        refuse=False,
    )

"""A job as Kubernetes objects. The job controller adds its SSH keys, its signal and its roster."""

from pathlib import Path

from infra.plan.manifests import DO_NOT_WAIT, Manifest, manifest
from infra.plan.names import POOL_LABEL
from infra.protocol import jobs
from infra.protocol.gangs import COSCHEDULING_API, GANG_LABEL, JOB_LABEL, wait_seconds
from infra.protocol.jobs import Launcher
from infra.protocol.members import IN_PLACE_LABEL, RUN_VOLUME, roster_name, signal_name
from infra.protocol.objects import GPU, REQUIRED
from infra.protocol.repair import HELD_TAINT, reservation
from spokes.addons.pod_roles import with_pod_role
from spokes.jobs.plan import EFA, GIVEN, RUN, SHARED_MEMORY, SSH_CONFIG, JobPlan
from spokes.node_configs import HUGE_PAGES

_HOSTFILE = f"{RUN}/hostfile"
_SSH = f"Include {RUN}/ssh_config\nInclude {SSH_CONFIG}.d/*.conf\n"
_MASTER_PORT = "29500"

_OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_orte_default_hostfile": _HOSTFILE,
    "PRTE_MCA_prte_default_hostfile": _HOSTFILE,  # its name from version 5 on
}


def script_name(job: str) -> str:
    return f"{job}-member"


def variables_name(job: str) -> str:
    return f"{job}-variables"


def render(plan: JobPlan) -> list[Manifest]:
    """The StatefulSet is last."""
    spec, labels = plan.spec, {JOB_LABEL: plan.spec.name}
    script = {"member.sh": Path(__file__).with_name("member.sh").read_text(encoding="utf-8")}
    script["ssh_config"] = _SSH
    limits = {
        jobs.RETRIES_ANNOTATION: spec.retries,
        jobs.MAX_TIME_ANNOTATION: spec.max_seconds,
        jobs.HANG_ANNOTATION: spec.hang_seconds,
    }
    # No minResources: the scheduler would count what is free in all pools, for every attempt.
    gang = {"minMember": spec.nodes, "scheduleTimeoutSeconds": wait_seconds(spec.nodes)}
    members = {
        "replicas": spec.nodes,
        # One by one, the first pod would wait for ever for the rest of its gang.
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": "OnDelete"},
        "revisionHistoryLimit": 1,
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels | {GANG_LABEL: spec.name}},
            "spec": with_pod_role(_pod(plan)),
        },
    }
    variables = manifest(
        "v1",
        "Secret",
        variables_name(spec.name),
        spec.namespace,
        labels=labels,
        immutable=True,
        stringData=dict(spec.secret_env),
    )
    return [
        # Before the script, without which no container starts.
        *([variables] if spec.secret_env else []),
        manifest(
            "v1",
            "ConfigMap",
            script_name(spec.name),
            spec.namespace,
            labels=labels,
            immutable=True,  # or each node would watch it
            data=script,
        ),
        manifest(COSCHEDULING_API, "PodGroup", spec.name, spec.namespace, labels=labels, spec=gang),
        manifest(
            "apps/v1",
            "StatefulSet",
            spec.name,
            spec.namespace,
            labels=labels,
            annotations={k: str(v) for k, v in limits.items() if v is not None} | DO_NOT_WAIT,
            spec=members,
        ),
    ]


def _pod(plan: JobPlan) -> Manifest:
    spec, pool = plan.spec, plan.pool
    alone = {
        "labelSelector": {"matchExpressions": [{"key": JOB_LABEL, "operator": "Exists"}]},
        "namespaceSelector": {},
        "topologyKey": "kubernetes.io/hostname",
    }
    able = {"matchExpressions": [{"key": IN_PLACE_LABEL, "operator": "Exists"}]}
    affinity: Manifest = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [able]}}}
    # The scheduler's work on it grows with the square of the job's size. A pod that takes all of
    # its node's EFA devices is alone without it.
    if not pool.efa_devices or EFA in spec.resources:
        affinity["podAntiAffinity"] = {REQUIRED: [alone]}
    kept_for_it = {
        "key": HELD_TAINT,
        "value": reservation(spec.namespace, spec.name),
        "effect": "NoSchedule",
    }
    volumes = _volumes(plan)
    mounts = [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()]
    if spec.launcher == Launcher.MPI:  # in the system's file, so that it serves `kubectl exec` too
        mounts.append({"name": "given", "mountPath": SSH_CONFIG, "subPath": "ssh_config"})
    # No container mounts these. A node may read only the ConfigMaps that its pods name.
    names = (signal_name(spec.name), roster_name(spec.name))
    signals = {"sources": [{"configMap": {"name": name, "optional": True}} for name in names]}
    return {
        "nodeSelector": {POOL_LABEL: pool.name},
        "tolerations": [*pool.taints, kept_for_it],
        "affinity": affinity,
        "serviceAccountName": spec.service_account,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": spec.grace_seconds,
        **({"priorityClassName": spec.priority} if spec.priority else {}),
        "containers": [{**_container(plan), "volumeMounts": mounts}],
        "volumes": [*volumes.values(), {"name": "signals", "projected": signals}],
    }


def _volumes(plan: JobPlan) -> dict[str, Manifest]:
    """By where they are mounted."""
    spec = plan.spec
    given = [{"configMap": {"name": script_name(spec.name)}}]
    if spec.launcher == Launcher.MPI:
        given.append({"secret": {"name": jobs.keys_name(spec.name)}})
    volumes: dict[str, Manifest] = {
        GIVEN: {"name": "given", "projected": {"sources": given}},
        # In memory, so that a node whose disk has failed can still stop its member.
        RUN: {"name": RUN_VOLUME, "emptyDir": {"medium": "Memory"}},
        # A container's own is 64 MiB, too little for NCCL and for data loaders.
        SHARED_MEMORY: {"name": "shm", "emptyDir": {"medium": "Memory"}},
    }
    for number, path in enumerate(plan.pool.mounts):
        volumes[path] = {
            "name": f"shared-{number}",
            "hostPath": {"path": path, "type": "Directory"},
        }
    for number, (name, _, path) in enumerate(each.partition(":") for each in spec.secrets):
        if path:
            volumes[path] = {"name": f"secret-{number}", "secret": {"secretName": name}}
    return volumes


def _container(plan: JobPlan) -> Manifest:
    spec = plan.spec
    secret = variables_name(spec.name)
    rank = "metadata.labels['apps.kubernetes.io/pod-index']"
    fields = {"KUBESPOKE_NODE_RANK": rank, "KUBESPOKE_ADDRESS": "status.podIP"}
    if spec.launcher == Launcher.TORCHRUN:
        fields |= dict.fromkeys(("PET_NODE_RANK", "NODE_RANK"), rank)
    sources = {name: {"fieldRef": {"fieldPath": path}} for name, path in fields.items()}
    env = {name: {"valueFrom": source} for name, source in sources.items()}
    given = {name: {"secretKeyRef": {"name": secret, "key": name}} for name in spec.secret_env}
    every: dict[str, Manifest] = {
        **env,
        **{name: {"value": _literal(value)} for name, value in _variables(plan).items()},
        **{name: {"valueFrom": source} for name, source in given.items()},
    }
    whole = [{"secretRef": {"name": name}} for name in spec.secrets if ":" not in name]
    return {
        "name": "member",
        "image": spec.image,
        "command": ["/bin/sh", f"{GIVEN}/member.sh"],
        "args": list(map(_literal, spec.command)),
        "env": [{"name": name, **value} for name, value in every.items()],
        **({"envFrom": whole} if whole else {}),
        "resources": _resources(plan),
    }


def _variables(plan: JobPlan) -> dict[str, str]:
    spec, slots = plan.spec, str(plan.spec.gpus or 1)
    variables = {
        "KUBESPOKE_JOB": spec.name,
        jobs.NODES_VARIABLE: str(spec.nodes),
        "KUBESPOKE_SLOTS": slots,
        jobs.LAUNCHER_VARIABLE: str(spec.launcher),
    }
    if spec.checkpoint:
        variables["KUBESPOKE_CHECKPOINT"] = spec.checkpoint
        if others := plan.earlier_checkpoints:
            variables["KUBESPOKE_CHECKPOINT_PLACES"] = " ".join([spec.checkpoint, *others])
    if spec.launcher == Launcher.MPI:
        return variables | {"KUBESPOKE_HOSTFILE": _HOSTFILE, **_OPEN_MPI, **spec.env}
    master = {"MASTER_ADDR": f"{spec.name}-0", "MASTER_PORT": _MASTER_PORT}
    torchrun = {"NNODES": str(spec.nodes), "NPROC_PER_NODE": slots, **master}
    return variables | master | {f"PET_{k}": v for k, v in torchrun.items()} | dict(spec.env)


def _resources(plan: JobPlan) -> Manifest:
    """A member has its node to itself, so it takes what the job does not name."""
    spec, pool = plan.spec, plan.pool
    limits = {**spec.resources, **({GPU: str(spec.gpus)} if spec.gpus else {})}
    # Without its devices, NCCL would fall back to TCP without a word.
    if pool.efa_devices and limits.setdefault(EFA, str(pool.efa_devices)) != "0":
        limits.setdefault("hugepages-2Mi", f"{HUGE_PAGES}Mi")  # half of the node's
    if not (pool.gpu or pool.efa_devices):
        return {"limits": limits}
    # Requests alone, so that it may use the rest, and DaemonSets still find room.
    cpu, mib = pool.vcpus * 750 or 1000, pool.memory_mib * 3 // 4 or 1024
    share = {"cpu": f"{cpu}m", "memory": f"{mib}Mi"}
    return {"limits": limits, "requests": {k: v for k, v in share.items() if k not in limits}}


def _literal(text: str) -> str:
    """The kubelet would expand $(NAME)."""
    return text.replace("$", "$$")

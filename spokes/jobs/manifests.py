"""A job as Kubernetes objects. The job controller adds its SSH keys and its host list."""

from dataclasses import asdict
from pathlib import Path

from infra.plan.manifests import DO_NOT_WAIT, Manifest, manifest
from infra.plan.names import POOL_LABEL
from infra.protocol.gangs import COSCHEDULING_API, GANG_LABEL, JOB_LABEL, wait_seconds
from infra.protocol.jobs import HOSTS_ANNOTATION, RETRIES_ANNOTATION, keys_name
from spokes.addons.pod_roles import with_pod_role
from spokes.jobs.plan import EFA, GPU, JobPlan
from spokes.node_configs import HUGE_PAGES

# member.sh knows these two.
_GIVEN, _RUN = "/etc/kubespoke-job", "/run/kubespoke-job"
_HOSTFILE = f"{_RUN}/hostfile"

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
            annotations={RETRIES_ANNOTATION: str(spec.retries), **DO_NOT_WAIT},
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
    hosts = {"fieldPath": f"metadata.annotations['{HOSTS_ANNOTATION}']"}
    given = [
        {"configMap": {"name": script_name(spec.name)}},
        {"secret": {"name": keys_name(spec.name)}},
        {"downwardAPI": {"items": [{"path": "hosts", "fieldRef": hosts}]}},
    ]
    volumes: dict[str, Manifest] = {
        _GIVEN: {"name": "given", "projected": {"sources": given}},
        _RUN: {"name": "run", "emptyDir": {}},
        # A container's own is 64 MiB, too little for NCCL and for data loaders.
        "/dev/shm": {"name": "shm", "emptyDir": {"medium": "Memory"}},
    } | {
        path: {"name": f"shared-{number}", "hostPath": {"path": path, "type": "Directory"}}
        for number, path in enumerate(pool.mounts)
    }
    mounts = [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()]
    return {
        "nodeSelector": {POOL_LABEL: pool.name},
        "tolerations": [asdict(taint) for taint in pool.taints],
        "affinity": {
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [alone]}
        },
        "serviceAccountName": spec.service_account,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        **({"priorityClassName": spec.priority} if spec.priority else {}),
        "containers": [{**_container(plan), "volumeMounts": mounts}],
        "volumes": list(volumes.values()),
    }


def _container(plan: JobPlan) -> Manifest:
    spec = plan.spec
    variables = {
        "KUBESPOKE_JOB": spec.name,
        "KUBESPOKE_NODES": str(spec.nodes),
        "KUBESPOKE_SLOTS": str(spec.gpus or 1),
        "KUBESPOKE_HOSTFILE": _HOSTFILE,
        **({"KUBESPOKE_CHECKPOINT": spec.checkpoint} if spec.checkpoint else {}),
        **_OPEN_MPI,
        **spec.env,
    }
    secret = variables_name(spec.name)
    rank = {"fieldRef": {"fieldPath": "metadata.labels['apps.kubernetes.io/pod-index']"}}
    return {
        "name": "member",
        "image": spec.image,
        "command": ["/bin/sh", f"{_GIVEN}/member.sh"],
        "args": list(map(_literal, spec.command)),
        "env": [
            {"name": "KUBESPOKE_NODE_RANK", "valueFrom": rank},
            *(
                {"name": name, "value": _literal(value)}
                for name, value in variables.items()
                if name not in spec.secret_env
            ),
            *(
                {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": name}}}
                for name in spec.secret_env
            ),
        ],
        "resources": _resources(plan),
        # No later probe: one that a busy node failed would only make a healthy job look ill.
        "startupProbe": {
            "exec": {"command": ["/bin/sh", "-c", f"test -e {_RUN}/sshd.pid"]},
            "periodSeconds": 1,
            "timeoutSeconds": 10,
            "failureThreshold": 120,
        },
    }


def _resources(plan: JobPlan) -> Manifest:
    """A member has its node to itself, so it takes what the job does not name."""
    spec, pool = plan.spec, plan.pool
    limits = {**spec.resources, **({GPU: str(spec.gpus)} if spec.gpus else {})}
    # Without its devices, NCCL would fall back to TCP without a word.
    if pool.efa_cards and limits.setdefault(EFA, str(len(pool.efa_cards))) != "0":
        limits.setdefault("hugepages-2Mi", f"{HUGE_PAGES}Mi")  # half of the node's
    if not (pool.gpu or pool.efa_cards):
        return {"limits": limits}
    # Requests alone, so that it may use the rest, and DaemonSets still find room.
    cpu, mib = (
        (pool.facts.vcpus * 750, pool.facts.memory_mib * 3 // 4) if pool.facts else (1000, 1024)
    )
    share = {"cpu": f"{cpu}m", "memory": f"{mib}Mi"}
    return {"limits": limits, "requests": {k: v for k, v in share.items() if k not in limits}}


def _literal(text: str) -> str:
    """The kubelet would expand $(NAME)."""
    return text.replace("$", "$$")

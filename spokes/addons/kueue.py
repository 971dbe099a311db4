"""Kueue, from its makers' manifests. It is told of teams' namespaces alone."""

import hashlib
import json
from collections.abc import Callable, Iterator
from functools import partial

from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import DO_NOT_WAIT, RBAC, Manifest, binding, manifest, service_account
from infra.protocol.gangs import JOB_LABEL
from infra.protocol.queues import KUEUE_LEASE, KUEUE_NAMESPACE
from infra.release.addons import KUEUE
from spokes.addons import placement
from spokes.addons.queues import belongs_in_a_queue

NAME = "kueue-controller-manager"
CONFIG = "kueue-manager-config"
CONFIG_FILE = "controller_manager_config.yaml"
# Kueue finds these by name, and writes its certificate into them.
SERVICE = "kueue-webhook-service"
CERTIFICATE = "kueue-webhook-server-cert"
WEBHOOK_PORT = 9443

_LABELS = {"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"}
_CONVERTED = ("clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads")
_QUEUE_KINDS = {"clusterqueues", "cohorts", "resourceflavors"}
_POD_SPECS = dict.fromkeys(("deployments", "jobs", "statefulsets"), "object.spec.template.spec")
_UNCOUNTED = ["memory", "ephemeral-storage", "hugepages-", "vpc.amazonaws.com/"]

_Shipped = Callable[[str], list[Manifest]]


def objects(plan: ClusterPlan) -> Iterator[Manifest]:
    if not plan.has_queues:
        return

    def shipped(prefix: str) -> list[Manifest]:
        return KUEUE.manifests(f"config/components/{prefix}", plan.download_mirror)

    yield from map(_with_conversion, shipped("crd/bases/"))
    yield from _rights(shipped)
    yield from (_webhooks(each, plan) for each in shipped("webhook/manifests.yaml"))
    config = json.dumps(_config(shipped, plan), indent=2)
    own = partial(manifest, namespace=KUEUE_NAMESPACE)
    yield own("v1", "ConfigMap", CONFIG, data={CONFIG_FILE: config})
    yield own("v1", "Secret", CERTIFICATE)
    service = {"selector": _LABELS, "ports": [{"port": WEBHOOK_PORT}]}
    yield own("v1", "Service", SERVICE, annotations=DO_NOT_WAIT, spec=service)
    selector = {"matchLabels": _LABELS}
    # It reads its configuration only at its start.
    digest = {"kubespoke.io/config": hashlib.sha256(config.encode()).hexdigest()[:16]}
    pod = {"metadata": {"labels": _LABELS, "annotations": digest}, "spec": _pod(shipped, plan)}
    # Each replica serves the webhooks, which fail closed.
    deployment = {"replicas": 2, "selector": selector, "template": pod}
    yield own("apps/v1", "Deployment", NAME, annotations=DO_NOT_WAIT, spec=deployment)
    budget = {"maxUnavailable": 1, "selector": selector}
    yield own("policy/v1", "PodDisruptionBudget", NAME, spec=budget)


def _service(path: str) -> Manifest:
    where = {"namespace": KUEUE_NAMESPACE, "name": SERVICE, "port": WEBHOOK_PORT, "path": path}
    return {"service": where}


def _with_conversion(crd: Manifest) -> Manifest:
    if crd["spec"]["names"]["plural"] not in _CONVERTED:
        return crd
    webhook = {"clientConfig": _service("/convert"), "conversionReviewVersions": ["v1"]}
    return crd | {"spec": crd["spec"] | {"conversion": {"strategy": "Webhook", "webhook": webhook}}}


def _rights(shipped: _Shipped) -> Iterator[Manifest]:
    yield manifest("v1", "ServiceAccount", NAME, KUEUE_NAMESPACE)
    for file in ("role", "leader_election_role", "manager_secrets_role"):
        [role] = shipped(f"rbac/{file}.yaml")
        name, kind = f"kueue-{role['metadata']['name']}", role["kind"]
        namespace = KUEUE_NAMESPACE if kind == "Role" else None
        yield manifest(f"{RBAC}/v1", kind, name, namespace, rules=role["rules"])
        yield binding(name, name, [service_account(KUEUE_NAMESPACE, NAME)], namespace, kind=kind)


def _webhooks(configuration: Manifest, plan: ClusterPlan) -> Manifest:
    namespaces = sorted(name for team in plan.addons.teams for name in team.namespaces)
    teams = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
    no_jobs = {"matchExpressions": [{"key": JOB_LABEL, "operator": "DoesNotExist"}]}

    def narrowed(hook: Manifest) -> Manifest:
        kind = hook["rules"][0]["resources"][0]
        hook = hook | {"clientConfig": _service(hook["clientConfig"]["service"]["path"])}
        if kind in _QUEUE_KINDS:  # or `pulumi up` could not make them before Kueue has a node
            return hook | {"failurePolicy": "Ignore", "timeoutSeconds": 2}
        hook["namespaceSelector"] = {"matchExpressions": [teams]}
        if kind in ("pods", "statefulsets"):  # the job controller speaks for these
            hook["objectSelector"] = no_jobs
        # A notebook with no GPU neither waits behind a job, nor needs Kueue to be up.
        if pod := (_POD_SPECS | {"pods": "object.spec"}).get(kind):
            queued = {"name": "queued", "expression": belongs_in_a_queue(plan.info, pod)}
            hook["matchConditions"] = [queued]
        return hook

    name = f"kueue-{configuration['metadata']['name']}"
    hooks = list(map(narrowed, configuration["webhooks"]))
    return manifest(configuration["apiVersion"], configuration["kind"], name, webhooks=hooks)


def _config(shipped: _Shipped, plan: ClusterPlan) -> Manifest:
    [config] = shipped(f"manager/{CONFIG_FILE}")
    counts_cpus = not all(pool.gpu for pool in plan.info.queued_pools)
    qps = max(config["clientConnection"]["qps"], plan.api.controller_qps)
    lease = {"resourceName": KUEUE_LEASE, "resourceNamespace": KUEUE_NAMESPACE}
    return config | {
        "namespace": KUEUE_NAMESPACE,
        "leaderElection": config["leaderElection"] | lease,
        "clientConnection": {"qps": qps, "burst": 2 * qps},
        "resources": {"excludeResourcePrefixes": _UNCOUNTED + ([] if counts_cpus else ["cpu"])},
        # It is an aggregated API. While one is down, no namespace can be deleted.
        "featureGates": {"VisibilityOnDemand": False},
    }


def _pod(shipped: _Shipped, plan: ClusterPlan) -> Manifest:
    [deployment] = [
        each for each in shipped("manager/manager.yaml") if each["kind"] == "Deployment"
    ]
    pod: Manifest = deployment["spec"]["template"]["spec"]
    # Each replica holds every pod of the cluster.
    memory = f"{512 + plan.max_nodes // 2}Mi"
    mounts = {"config": "/etc/kueue", "cert": "/tmp/k8s-webhook-server/serving-certs"}
    pod["containers"][0] |= {
        "image": KUEUE.image,
        "imagePullPolicy": "IfNotPresent",
        "args": [f"--config={mounts['config']}/{CONFIG_FILE}"],
        "resources": {"requests": {"cpu": "100m", "memory": memory}, "limits": {"memory": memory}},
        "volumeMounts": [{"name": k, "mountPath": v, "readOnly": True} for k, v in mounts.items()],
    }
    return pod | {
        "serviceAccountName": NAME,
        "priorityClassName": "system-cluster-critical",
        "volumes": [
            {"name": "config", "configMap": {"name": CONFIG}},
            {"name": "cert", "secret": {"secretName": CERTIFICATE}},
        ],
        **placement.spread_out(plan, _LABELS),
    }

"""kube-network-policies on every node, or else a refusal of every NetworkPolicy."""

from collections.abc import Iterator

from infra.keys.joining import CACHE_AUDIENCE, POLICY_ACCOUNT
from infra.plan import ports
from infra.plan.addons import SYSTEM_NAMESPACE
from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest, manifest
from infra.release.addons import NETWORK_POLICIES
from spokes.addons.admission import check, literal, policy, writes
from spokes.addons.shipped import daemonset, pod_of

_REFUSAL = (
    "this cluster does not enforce NetworkPolicies, so this one would be ignored. "
    "Its operator can set `network_policy: true` in the fleet file"
)


def objects(plan: ClusterPlan, nlb: str) -> Iterator[Manifest]:
    if not plan.addons.network_policy:
        yield from policy(
            "kubespoke-no-network-policy",
            [writes("networking.k8s.io", "networkpolicies")],
            [check("oldObject != null && object.spec == oldObject.spec", literal(_REFUSAL))],
        )
    if plan.addons.enforces_network_policy:
        yield manifest("v1", "ServiceAccount", POLICY_ACCOUNT, SYSTEM_NAMESPACE)  # with no role
        pod = pod_of("DaemonSet", NETWORK_POLICIES.manifests("install.yaml", plan.download_mirror))
        yield daemonset(POLICY_ACCOUNT, _through_the_cache(pod, nlb))


def _through_the_cache(pod: Manifest, nlb: str) -> Manifest:
    [container] = pod["containers"]
    server = {"KUBERNETES_SERVICE_HOST": nlb, "KUBERNETES_SERVICE_PORT": str(ports.POLICY_CACHE)}
    token = {"serviceAccountToken": {"audience": CACHE_AUDIENCE, "path": "token"}}
    sources = [token, {"configMap": {"name": "kube-root-ca.crt"}}]
    container |= {
        "image": NETWORK_POLICIES.image,
        "args": [
            *(flag for flag in container["args"] if flag != "--v=2"),  # which logs each packet
            "--fail-open=false",  # it concerns only the pods that a policy selects
            "--disable-nri",
            "--metrics-bind-address=127.0.0.1:9080",
        ],
        "env": [*container["env"], *({"name": k, "value": v} for k, v in server.items())],
        "volumeMounts": [
            {"name": "cache", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
        ],
    }
    return pod | {"volumes": [{"name": "cache", "projected": {"sources": sources}}]}

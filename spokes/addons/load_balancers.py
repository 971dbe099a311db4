"""AWS's load balancer controller."""

import base64
from collections.abc import Iterator, Mapping
from functools import partial

from infra.keys.certificates import CA_LIFETIME, create_ca, issue
from infra.plan.addons import LOAD_BALANCER_ACCOUNT, SYSTEM_NAMESPACE
from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import RBAC, Manifest, binding, manifest, service_account
from infra.plan.names import SERVICE_BALANCER
from infra.release.addons import LOAD_BALANCER_CONTROLLER
from spokes.addons.pod_roles import with_pod_role
from spokes.addons.shipped import OWN, pod_of, resources, service, tags_flag, two_replicas

NAME = LOAD_BALANCER_ACCOUNT
CERTIFICATE = "aws-load-balancer-tls"
"""The Secret of its webhooks."""

# The other webhooks would see every pod, and are for sidecars and accelerators.
_WEBHOOKS = {
    "mservice": {
        "matchConditions": [{"name": "type", "expression": "object.spec.type == 'LoadBalancer'"}]
    },
    "mpod": {
        "namespaceSelector": {"matchLabels": {"elbv2.k8s.aws/pod-readiness-gate-inject": "enabled"}}
    },
    "mtargetgroupbinding": {},
    "vtargetgroupbinding": {},
    "vingress": {},
}
_GATES = ("SubnetDiscoveryByReachability", "NLBGatewayAPI", "ALBGatewayAPI")


def new_certificate() -> dict[str, str]:
    """The Secret's data."""
    ca = create_ca(NAME)
    own = issue(ca, NAME, lifetime=CA_LIFETIME, serves=[f"{NAME}.{SYSTEM_NAMESPACE}.svc"])
    files = {"ca.crt": ca.certificate, "tls.crt": own.certificate, "tls.key": own.key}
    return {name: base64.b64encode(pem.encode()).decode() for name, pem in files.items()}


def objects(plan: ClusterPlan, vpc_id: str, certificate: Mapping[str, str]) -> Iterator[Manifest]:
    shipped = partial(LOAD_BALANCER_CONTROLLER.manifests, mirror=plan.download_mirror)
    yield from shipped("config/crd/bases/")
    for file, namespace in (("role", None), ("leader_election_role", SYSTEM_NAMESPACE)):
        [role] = shipped(f"config/rbac/{file}.yaml")
        yield manifest(f"{RBAC}/v1", role["kind"], NAME, namespace, rules=role["rules"])
        subjects = [service_account(SYSTEM_NAMESPACE, NAME)]
        yield binding(NAME, NAME, subjects, namespace, kind=role["kind"])
    yield manifest("v1", "Secret", CERTIFICATE, SYSTEM_NAMESPACE, data=dict(certificate))
    yield service(NAME, {"port": 443, "targetPort": 9443})
    for each in shipped("config/webhook/manifests.yaml"):
        yield _webhooks(each, certificate["ca.crt"])
    controller = {"controller": "ingress.k8s.aws/alb"}
    yield manifest("networking.k8s.io/v1", "IngressClass", "alb", labels=OWN, spec=controller)
    pod = pod_of("Deployment", shipped("config/controller/controller.yaml"))
    hardened = pod_of("Deployment", shipped("config/controller/security_context_patch.yaml"))
    pod["containers"][0] |= hardened["containers"][0]
    yield from two_replicas(plan, NAME, _pod(plan, pod, vpc_id))


def _webhooks(configuration: Manifest, ca: str) -> Manifest:
    hooks = []
    for hook in configuration["webhooks"]:
        if (narrowing := _WEBHOOKS.get(hook["name"].partition(".")[0])) is not None:
            where = hook["clientConfig"]["service"] | {"name": NAME, "namespace": SYSTEM_NAMESPACE}
            hooks.append(hook | narrowing | {"clientConfig": {"service": where, "caBundle": ca}})
    return manifest(configuration["apiVersion"], configuration["kind"], NAME, webhooks=hooks)


def _pod(plan: ClusterPlan, pod: Manifest, vpc_id: str) -> Manifest:
    flags = {
        "cluster-name": plan.names.for_addons,
        "aws-region": plan.region,
        "aws-vpc-id": vpc_id,
        "default-tags": tags_flag(plan, SERVICE_BALANCER),
        "default-target-type": "ip",  # or each load balancer would probe every node
        "feature-gates": ",".join(f"{gate}=false" for gate in _GATES),
        **dict.fromkeys(("enable-shield", "enable-waf", "enable-wafv2"), "false"),
    }
    mount = {"name": "cert", "mountPath": "/tmp/k8s-webhook-server/serving-certs", "readOnly": True}
    pod["containers"][0] |= {
        "image": LOAD_BALANCER_CONTROLLER.image,
        "args": [f"--{name}={value}" for name, value in flags.items()],
        "resources": resources(100, 256 + plan.max_nodes // 2),  # it holds every Node and pod
        "volumeMounts": [mount],
    }
    volume = {"name": "cert", "secret": {"secretName": CERTIFICATE}}
    return with_pod_role(pod | {"serviceAccountName": NAME, "volumes": [volume]})

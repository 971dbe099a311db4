"""What a smoke test makes: a web server behind a Service, and a pod that calls it."""

from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest

IMAGE = "docker.io/library/busybox:1.37.0"
RUN_LABEL = "kubespoke.io/smoke-test"
LONGEST_RUN_SECONDS = 900
"""The pods of a test that was killed stop after this long, and the next test removes them."""

_ROLE_LABEL = "kubespoke.io/smoke-role"
_PORT = 8080
_SERVE = f'mkdir /tmp/www; echo "$1" > /tmp/www/index.html; exec httpd -f -p {_PORT} -h /tmp/www'
_CALL = f"""
run=$1; shift
for host; do
  until [ "$(timeout 2 wget -qO- "http://$host:{_PORT}" 2>/dev/null)" = "$run" ]; do sleep 0.5; done
  echo "reached $host"
done
"""


def service(run: str) -> Manifest:
    spec = {"selector": {RUN_LABEL: run, _ROLE_LABEL: "server"}, "ports": [{"port": _PORT}]}
    return {"metadata": {"name": run, "labels": {RUN_LABEL: run}}, "spec": spec}


def server(run: str, plan: ClusterPlan) -> Manifest:
    return _pod(run, "server", plan, [_SERVE, "sh", run])


def caller(run: str, plan: ClusterPlan, hosts: list[str]) -> Manifest:
    """It logs `reached HOST` for each, in turn."""
    return _pod(run, "caller", plan, [_CALL, "sh", run, *hosts])


def intruder(run: str, plan: ClusterPlan) -> Manifest:
    """For a dry run."""
    pod = _pod(run, "intruder", plan, ["true"])
    return pod | {"spec": pod["spec"] | {"hostNetwork": True}}


def _pod(run: str, role: str, plan: ClusterPlan, script: list[str]) -> Manifest:
    apart = {
        "labelSelector": {"matchLabels": {RUN_LABEL: run}},
        "topologyKey": "kubernetes.io/hostname",
    }
    tainted = sorted({taint.key for pool in plan.pools for taint in pool.taints})
    return {
        "metadata": {"name": f"{run}-{role}", "labels": {RUN_LABEL: run, _ROLE_LABEL: role}},
        "spec": {
            # With no requests, it fits beside a pod that fills its node.
            "containers": [{"name": role, "image": IMAGE, "command": ["sh", "-c", *script]}],
            "securityContext": {"runAsUser": 65534},
            "automountServiceAccountToken": False,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": LONGEST_RUN_SECONDS,
            "terminationGracePeriodSeconds": 0,
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": [{"key": key, "operator": "Exists"} for key in tainted],
            "affinity": {
                "podAntiAffinity": {
                    "preferredDuringSchedulingIgnoredDuringExecution": [
                        {"weight": 100, "podAffinityTerm": apart}
                    ]
                }
            },
        },
    }

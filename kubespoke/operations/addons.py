"""What the add-ons stack looks up in AWS and in the cluster, before it registers anything."""

from collections.abc import Iterator
from dataclasses import replace

from infra.aws.account import LiveAccount
from infra.aws.deployed import Deployed, refuse
from infra.aws.ec2 import tagged
from infra.aws.failures import plain_errors
from infra.plan.addons import SYSTEM_NAMESPACE
from infra.plan.cluster import ClusterPlan
from kubespoke.operations.clients.credentials.access import balancer_name
from spokes.addons import ebs_csi, load_balancers, metrics_server
from spokes.addons.catalog import Found
from spokes.addons.shipped import OWN

_LANDMARKS = {
    "metrics_server": f"/apis/apiregistration.k8s.io/v1/apiservices/{metrics_server.API_SERVICE}",
    "ebs_csi": f"/apis/storage.k8s.io/v1/csidrivers/{ebs_csi.DRIVER}",
    "load_balancer_controller": "/apis/networking.k8s.io/v1/ingressclasses/alb",
}
"""An object that every installation of each has."""


def look_up(account: LiveAccount, plan: ClusterPlan) -> Found:
    has_a_cache = plan.cache or plan.addons.enforces_network_policy
    nlb = balancer_name(account, plan.names) if has_a_cache else ""
    found = Found(account_id=account.id, partition=account.partition, nlb=nlb)
    ours = {urn.rpartition("::")[2] for urn in Deployed.read().resources}
    new = {
        key: where
        for key, where in _LANDMARKS.items()
        if getattr(plan.addons, key) and where.rpartition("/")[2] not in ours
    }
    if not new and not plan.addons.load_balancer_controller:
        return found

    # It takes a second to import.
    from kubespoke.operations.clients.kubernetes import api_errors, operator_api, path

    def taken() -> Iterator[str]:
        for key, where in new.items():
            there = api.if_there("GET", where)
            if there and not OWN.items() <= there["metadata"].get("labels", {}).items():
                yield (
                    f"clusters.{plan.name}.addons.{key}: the cluster has an installation of its "
                    "own, which this would overwrite; set it to false, or uninstall that first"
                )

    with api_errors(f"read the add-ons of {plan.name}"), operator_api(account, plan.names) as api:
        refuse(taken())
        if not plan.addons.load_balancer_controller:
            return found
        secret = api.if_there("GET", path("secrets", SYSTEM_NAMESPACE, load_balancers.CERTIFICATE))
    with plain_errors(f"find the VPC of {plan.name}"):
        [vpc] = tagged(account.session.client("ec2"), "vpc", plan.names.own_tags)
    certificate = secret["data"] if secret else load_balancers.new_certificate()
    return replace(found, vpc_id=vpc["Id"], webhook_certificate=certificate)

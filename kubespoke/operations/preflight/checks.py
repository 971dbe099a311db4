"""All the checks, in order."""

from collections.abc import Iterator
from functools import partial

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.buckets import blocks_public_buckets
from infra.aws.reservations import reservation_id
from infra.fleet import Fleet
from infra.plan.cluster import ClusterPlan, plan_cluster
from infra.plan.hub import plan_hub
from infra.release.oidc import OidcIssuer
from kubespoke.operations.preflight.demand import Demand, check_quota, other_demands, vcpu_demands
from kubespoke.operations.preflight.findings import Finding, attempt, failed, passed
from kubespoke.operations.preflight.hosts import hosts_of
from kubespoke.operations.preflight.machines import Machines
from kubespoke.operations.preflight.overlap import check_overlap
from kubespoke.operations.preflight.pools import check_reservation, check_security_groups
from kubespoke.operations.preflight.releases import check_release
from kubespoke.operations.preflight.storage import (
    check_disk_key,
    check_efs,
    check_log_key,
    check_lustre,
    efs_users,
)


def run_checks(fleet: Fleet, account: LiveAccount) -> Iterator[Finding]:
    ec2 = account.session.client("ec2", config=PATIENT)
    quotas = account.session.client("service-quotas", config=PATIENT)
    kms = account.session.client("kms", config=PATIENT)
    clusters = [plan_cluster(fleet, name) for name in fleet.clusters]
    hosts = [each for plan in clusters for each in hosts_of(plan)]
    machines = Machines(ec2, hosts)

    def against_quota(demand: Demand) -> list[Finding]:
        subject = f"{demand.code}: {demand.amount:,} {demand.what}"
        return attempt("quota", subject, partial(check_quota, quotas, ec2, fleet.name, demand))

    def vcpus() -> Iterator[Finding]:
        sizes = {name: kind["VCpuInfo"]["DefaultVCpus"] for name, kind in machines.types.items()}
        for demand in vcpu_demands(hosts, sizes):
            yield from against_quota(demand)

    yield passed("account", f"{account.caller} in {fleet.region}")
    yield from attempt("zone", ", ".join(fleet.zones), partial(machines.check_zones, fleet.zones))
    for image in sorted({each.image for each in hosts}):
        yield from attempt("image", image, partial(machines.check_image, image))
    if hosts:
        yield from attempt("instance type", "all types", machines.check_types)
        yield from attempt("quota", "vCPUs", vcpus)
        check = partial(check_disk_key, ec2, kms, account, fleet.kms_key)
        yield from attempt("disk key", fleet.kms_key or "EBS's default", check)
    if key := fleet.kms_key:
        yield from attempt("log key", key, partial(check_log_key, kms, key))
    for demand in other_demands(plan_hub(fleet), clusters, hosts):
        yield from against_quota(demand)
    yield from attempt("overlap", "the hub's attachments", partial(check_overlap, ec2, fleet))
    for plan in clusters:
        yield from check_release(plan, account)
        for pool in plan.pools:
            if named := reservation_id(pool):
                check = partial(check_reservation, ec2, plan.name, pool, named)
                yield from attempt("reservation", named, check)
            if pool.security_groups:
                check = partial(check_security_groups, ec2, plan, pool)
                yield from attempt("security group", pool.name, check)
        lustre = {each for pool in plan.pools for each in pool.lustre if each.startswith("fs-")}
        for named in sorted(lustre):
            fsx = account.session.client("fsx", config=PATIENT)
            yield from attempt("filesystem", named, partial(check_lustre, ec2, fsx, named, plan))
    for named, users in efs_users(clusters).items():
        efs = account.session.client("efs", config=PATIENT)
        yield from attempt("filesystem", named, partial(check_efs, ec2, efs, named, users))
    for plan in (each for each in clusters if each.pod_roles):
        yield from attempt("pod roles", plan.name, partial(_check_issuer, account, plan))


def _check_issuer(account: LiveAccount, plan: ClusterPlan) -> Iterator[Finding]:
    if not blocks_public_buckets(account.session.client("s3control", config=PATIENT), account.id):
        yield passed("pod roles", f"a bucket may show STS the keys of {plan.name}")
        return
    iam, host = (
        account.session.client("iam", config=PATIENT),
        OidcIssuer(plan.names, account.id).host,
    )
    try:
        arn = f"arn:{account.partition}:iam::{account.id}:oidc-provider/{host}"
        iam.get_open_id_connect_provider(OpenIDConnectProviderArn=arn)
    except iam.exceptions.NoSuchEntityException:
        if account.partition == "aws":
            yield passed("pod roles", f"CloudFront will show STS the keys of {plan.name}")
        else:
            fix = (
                "turn off BlockPublicPolicy and RestrictPublicBuckets for the account, or do "
                "without pod_roles, addons.ebs_csi and addons.load_balancer_controller"
            )
            yield failed(
                "pod roles", "public buckets are blocked, and GovCloud has no CloudFront", fix
            )
    else:
        message = f"the issuer of {plan.name} is a public bucket, which the account now blocks"
        yield failed("pod roles", message, "move it to CloudFront: docs/pod-roles.md#the-issuer")

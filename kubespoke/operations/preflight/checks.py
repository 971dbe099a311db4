"""All the checks, in order."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import code_of
from infra.fleet import Fleet
from infra.plan.cluster import plan_cluster
from infra.plan.hub import plan_hub
from kubespoke.operations.preflight.demand import Demand, check_quota, other_demands, vcpu_demands
from kubespoke.operations.preflight.findings import Finding, attempt, failed, passed
from kubespoke.operations.preflight.hosts import hosts_of
from kubespoke.operations.preflight.machines import Machines, check_reservation
from kubespoke.operations.preflight.overlap import check_overlap
from kubespoke.operations.preflight.releases import check_release
from kubespoke.operations.preflight.storage import check_disk_key, check_efs, efs_users


def run_checks(fleet: Fleet, account: LiveAccount) -> Iterator[Finding]:
    ec2 = account.session.client("ec2", config=PATIENT)
    quotas = account.session.client("service-quotas", config=PATIENT)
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
        kms = account.session.client("kms", config=PATIENT)
        yield from attempt("disk key", "EBS's default", partial(check_disk_key, ec2, kms, account))
    for demand in other_demands(plan_hub(fleet), clusters, hosts):
        yield from against_quota(demand)
    yield from attempt("overlap", "the hub's attachments", partial(check_overlap, ec2, fleet))
    for plan in clusters:
        yield from check_release(plan, account)
        for pool in plan.pools:
            if named := pool.capacity_reservation:
                check = partial(check_reservation, ec2, plan.name, pool)
                yield from attempt("reservation", named, check)
    for named, users in efs_users(clusters).items():
        efs = account.session.client("efs", config=PATIENT)
        yield from attempt("filesystem", named, partial(check_efs, ec2, efs, named, users))
    if any(plan.pod_roles for plan in clusters):
        s3 = account.session.client("s3control", config=PATIENT)
        yield from attempt("pod roles", "public keys", partial(_check_public, s3, account.id))


def _check_public(s3: Any, account: str) -> Iterator[Finding]:
    try:
        block = s3.get_public_access_block(AccountId=account)["PublicAccessBlockConfiguration"]
    except ClientError as error:
        if code_of(error) != "NoSuchPublicAccessBlockConfiguration":
            raise
        block = {}
    if on := [name for name in ("BlockPublicPolicy", "RestrictPublicBuckets") if block.get(name)]:
        fix = f"turn off {' and '.join(on)} for the account; each bucket keeps its own"
        yield failed("pod roles", "the account lets no bucket show STS a cluster's keys", fix)
    else:
        yield passed("pod roles", "a bucket may show STS a cluster's keys")

"""A demand, held against the account's quota."""

from collections.abc import Iterator
from typing import Any

from botocore import xform_name

from infra.plan.names import FLEET_TAG
from kubespoke.operations.preflight.demand import Demand
from kubespoke.operations.preflight.findings import Finding, failed, passed


def check_quota(quotas: Any, ec2: Any, fleet: str, demand: Demand) -> Iterator[Finding]:
    if not demand.code:
        message = f"kubespoke knows no quota for {demand.amount:,} {demand.what}"
        yield Finding("quota", "not run", message, "look for it in Service Quotas")
        return
    quota, others = _quota(quotas, demand), _held_by_others(ec2, fleet, demand.listing)
    beside = f" beside {others:,} of others" if others else ""
    message = f"{demand.code}: {demand.amount:,} {demand.what}{beside}, and the quota is {quota:,}"
    if (needed := demand.amount + others) <= quota:
        yield passed("quota", message)
    else:
        request = (
            f"aws service-quotas request-service-quota-increase --region {ec2.meta.region_name} "
            f"--service-code {demand.service} --quota-code {demand.code} --desired-value {needed}"
        )
        yield failed("quota", message, request)


def _quota(quotas: Any, demand: Demand) -> int:
    which = {"ServiceCode": demand.service, "QuotaCode": demand.code}
    try:
        answer = quotas.get_service_quota(**which)
    except quotas.exceptions.NoSuchResourceException:  # the account has no value of its own
        answer = quotas.get_aws_default_service_quota(**which)
    return int(answer["Quota"]["Value"])


def _held_by_others(ec2: Any, fleet: str, listing: str) -> int:
    if not listing:
        return 0
    # Without a page size, EC2 answers in one piece.
    found = getattr(ec2, xform_name(f"Describe{listing}"))()[listing]
    return sum({"Key": FLEET_TAG, "Value": fleet} not in each.get("Tags", ()) for each in found)

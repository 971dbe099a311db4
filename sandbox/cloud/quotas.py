"""Service Quotas, with a new account's values. Nothing enforces them, and a request is granted."""

from typing import Any

from moto.core.responses import ActionResult
from moto.servicequotas.exceptions import NoSuchResource
from moto.servicequotas.resources.default_quotas.vpc import VPC_DEFAULT_QUOTAS
from moto.servicequotas.responses import ServiceQuotasResponse

from sandbox.cloud.mending import Original, mend, supply

# The vCPUs of DL, F, G and VT, HPC, high-memory, Inf, P, Trn and X instances.
_ON_DEMAND = "6E869C2A 74FC7D96 DB2E81BA F7808C92 43DA4232 1945791B 417A185B 2C3B7624 7295265B"
_SPOT = "85EED4F7 88CF9481 3819A6DF B5D1601B 7212CCBC 6B0D517C E3A00192"

DEFAULTS: dict[tuple[Any, Any], Any] = {
    **{("vpc", quota["QuotaCode"]): quota["Value"] for quota in VPC_DEFAULT_QUOTAS},
    **{("ec2", f"L-{code}"): 0 for code in f"{_ON_DEMAND} {_SPOT}".split()},
    ("ec2", "L-1216C47A"): 5,  # the vCPUs of standard instances, on demand
    ("ec2", "L-34B43A08"): 5,  # and as spot
    ("ec2", "L-0263D0A3"): 5,  # Elastic IPs
    ("ebs", "L-7A658B76"): 50,  # TiB of gp3
}

_granted: dict[tuple[str, str, str], float] = {}


@supply(ServiceQuotasResponse)
def get_aws_default_service_quota(call: Any) -> ActionResult:
    return _answer(call, DEFAULTS.get(_which(call)))


@mend(ServiceQuotasResponse)
def get_service_quota(_: Original, call: Any) -> ActionResult:
    """AWS may have no applied value for a quota that was never raised. Here it never has."""
    return _answer(call, _granted.get((call.region, *_which(call))))


@supply(ServiceQuotasResponse)
def request_service_quota_increase(call: Any) -> ActionResult:
    if _which(call) not in DEFAULTS:
        raise NoSuchResource
    _granted[call.region, *_which(call)] = call.params["DesiredValue"]
    return ActionResult({"RequestedQuota": {**call.params, "Status": "APPROVED"}})


def _which(call: Any) -> tuple[str, str]:
    return call.params["ServiceCode"], call.params["QuotaCode"]


def _answer(call: Any, value: float | None) -> ActionResult:
    if value is None:
        raise NoSuchResource
    return ActionResult({"Quota": {**call.params, "Value": value}})

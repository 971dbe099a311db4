"""Which of an endpoint's clients may reach which ranges."""

from ipaddress import IPv4Network
from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses import EC2Response

from sandbox.cloud.ec2.client_vpn.model import find_endpoint
from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.ec2.listings import matching
from sandbox.cloud.ec2.ranges import parse_range
from sandbox.cloud.mending import supply

MOST_RULES = 200


@supply(EC2Response)
def authorize_client_vpn_ingress(call: Any) -> ActionResult:
    endpoint, rule = find_endpoint(call), _rule(call, "AuthorizeAllGroups")
    if rule in endpoint.rules:
        message = f"{endpoint.id} has this rule for {rule[0]} already"
        raise EC2ClientError("InvalidClientVpnDuplicateAuthorizationRule", message)
    if len(endpoint.rules) >= MOST_RULES:
        message = f"An endpoint has at most {MOST_RULES} authorization rules"
        raise EC2ClientError("ClientVpnAuthorizationRuleLimitExceeded", message)
    endpoint.rules[rule] = {"Description": call.params.get("Description")}
    return ActionResult({"Status": {"Code": "authorizing"}})


@supply(EC2Response)
def revoke_client_vpn_ingress(call: Any) -> ActionResult:
    endpoint, rule = find_endpoint(call), _rule(call, "RevokeAllGroups")
    if endpoint.rules.pop(rule, None) is None:
        message = f"{endpoint.id} has no such rule for {rule[0]}"
        raise EC2ClientError("InvalidClientVpnEndpointAuthorizationRuleNotFound", message)
    return ActionResult({"Status": {"Code": "revoking"}})


@supply(EC2Response)
def describe_client_vpn_authorization_rules(call: Any) -> ActionResult:
    endpoint = find_endpoint(call)
    rows = [
        {
            "ClientVpnEndpointId": endpoint.id,
            "DestinationCidr": str(destination),
            "GroupId": group,
            "AccessAll": not group,
            "Status": {"Code": "active"},
            **rule,
        }
        for (destination, group), rule in endpoint.rules.items()
    ]
    fields = {
        "description": "Description",
        "destination-cidr": "DestinationCidr",
        "group-id": "GroupId",
    }
    return ActionResult({"AuthorizationRules": matching(call, rows, fields)})


def _rule(call: Any, everyone: str) -> tuple[IPv4Network, str]:
    group = call.params.get("AccessGroupId", "")
    if bool(group) == bool(call.params.get(everyone)):
        raise invalid(f"Give either AccessGroupId or {everyone}")
    return parse_range(call.params["TargetNetworkCidr"]), group

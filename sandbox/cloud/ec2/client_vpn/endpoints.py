"""Making, changing and deleting an endpoint."""

from typing import Any

from moto.core.responses import ActionResult, EmptyResult
from moto.core.utils import utcnow
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses import EC2Response
from moto.ec2.utils import random_id

from sandbox.cloud.ec2.client_vpn.model import Endpoint, Row, endpoints, find_endpoint
from sandbox.cloud.ec2.client_vpn.settings import DEFAULTS, read_settings
from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.ec2.listings import matching
from sandbox.cloud.ec2.ranges import parse_range
from sandbox.cloud.mending import Original, mend, supply

PREFIX = "cvpn-endpoint"


@supply(EC2Response)
def create_client_vpn_endpoint(call: Any) -> ActionResult:
    ec2, endpoint_id = call.ec2_backend, random_id(PREFIX)
    clients = parse_range(call.params.get("ClientCidrBlock"))
    if not 12 <= clients.prefixlen <= 22:
        raise invalid(f"The client range {clients} must be between /12 and /22")
    fixed = {
        "CreationTime": f"{utcnow():%Y-%m-%dT%H:%M:%S}",
        "DnsName": f"*.{endpoint_id}.prod.clientvpn.{call.region}.amazonaws.com",
    }
    settings = DEFAULTS | read_settings(call, endpoint_id) | fixed
    endpoint = Endpoint(ec2=ec2, id=endpoint_id, clients=clients, settings=settings)
    _join_vpc(call, endpoint)
    tags = call._parse_tag_specification("client-vpn-endpoint").get("client-vpn-endpoint", {})
    ec2.create_tags([endpoint_id], tags)
    endpoints(ec2)[endpoint_id] = endpoint
    return ActionResult(_shown(endpoint))


@supply(EC2Response)
def modify_client_vpn_endpoint(call: Any) -> ActionResult:
    endpoint = find_endpoint(call)
    settings = read_settings(call, endpoint.id)
    _join_vpc(call, endpoint)
    endpoint.settings |= settings
    return ActionResult({"Return": True})


@supply(EC2Response)
def describe_client_vpn_endpoints(call: Any) -> ActionResult:
    ids = call.params.get("ClientVpnEndpointIds") or endpoints(call.ec2_backend)
    rows = [_shown(find_endpoint(call, endpoint_id)) for endpoint_id in ids]
    fields = {"endpoint-id": "ClientVpnEndpointId", "transport-protocol": "TransportProtocol"}
    return ActionResult({"ClientVpnEndpoints": matching(call, rows, fields, "ClientVpnEndpointId")})


@supply(EC2Response)
def delete_client_vpn_endpoint(call: Any) -> ActionResult:
    endpoint = find_endpoint(call)
    if endpoint.subnets:
        raise invalid(f"Disassociate the target networks of {endpoint.id} before deleting it")
    del endpoints(call.ec2_backend)[endpoint.id]
    call.ec2_backend.tags.pop(endpoint.id, None)
    return ActionResult({"Status": {"Code": "deleting"}})


@mend(EC2Response, "create_tags")
@mend(EC2Response, "delete_tags")
def change_tags(original: Original, call: Any) -> Any:
    """moto would refuse an endpoint's id as malformed, so it gets only the others."""
    ec2, named = call.ec2_backend, call.params.get("Resources", [])
    ours = [find_endpoint(call, id_).id for id_ in named if id_.startswith(PREFIX)]
    call.params["Resources"] = [id_ for id_ in named if id_ not in ours]
    answer = EmptyResult() if ours and ours == named else original(call)
    tags = {tag["Key"]: tag.get("Value") for tag in call.params.get("Tags", [])}
    change = ec2.create_tags if call._get_action() == "CreateTags" else ec2.delete_tags
    change(ours, tags)
    return answer


def _join_vpc(call: Any, endpoint: Endpoint) -> None:
    vpc_id, group_ids = call.params.get("VpcId"), call.params.get("SecurityGroupIds")
    if group_ids and not vpc_id:
        raise EC2ClientError("MissingParameter", "Security groups need the id of their VPC")
    if vpc_id and (group_ids or vpc_id != endpoint.vpc_id):
        endpoint.join(vpc_id, group_ids)


def _shown(endpoint: Endpoint) -> Row:
    tags = endpoint.ec2.tags.get(endpoint.id, {})
    return endpoint.settings | {
        "ClientVpnEndpointId": endpoint.id,
        "ClientCidrBlock": str(endpoint.clients),
        "Status": endpoint.status,
        "VpcId": endpoint.vpc_id,
        "SecurityGroupIds": endpoint.group_ids,
        "Tags": [{"Key": key, "Value": value} for key, value in tags.items()],
    }

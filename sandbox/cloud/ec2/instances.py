"""Launching and terminating instances."""

from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models.instances import Instance, InstanceBackend, Reservation
from moto.ec2.responses.instances import InstanceResponse
from moto.ec2.utils import (
    convert_tag_spec,
    filter_iam_instance_profiles,
    parse_user_data,
    random_reservation_id,
)

from sandbox.cloud.ec2.hardware import require_fit
from sandbox.cloud.ec2.interfaces import SLOTS_PER_CARD, require_free
from sandbox.cloud.ec2.launch_templates import check_user_data
from sandbox.cloud.ec2.placement_groups import find_placement_group
from sandbox.cloud.ec2.prefixes import free_prefixes
from sandbox.cloud.ec2.reservations import admit
from sandbox.cloud.ec2.volumes import add_launch_volumes
from sandbox.cloud.mending import Original, mend
from sandbox.cloud.observations import OBSERVED

Request = dict[str, Any]
"""The parameters of RunInstances, whose names a launch template shares."""


class NoCapacityError(EC2ClientError):
    def __init__(self, zone: str) -> None:
        super().__init__("InsufficientInstanceCapacity", f"There is no capacity in {zone}")


@mend(InstanceResponse)
def run_instances(_: Original, call: Any) -> Any:
    """moto drops much of a template, and takes interfaces and addresses that are in use."""
    call.error_on_dryrun()
    request = call.params | {"UserData": parse_user_data(call.params.get("UserData"))}
    return ActionResult(launch(call.ec2_backend, request))


def launch(ec2: Any, request: Request) -> Any:
    """The request wins over its template, and the tags of both apply."""
    request = {key: value for key, value in request.items() if value is not None}
    token = request.get("ClientToken")
    for earlier in ec2.reservations.values():
        if token and earlier.instances[0].client_token == token:
            return earlier
    tags = convert_tag_spec(request.get("TagSpecifications", []))
    if "LaunchTemplate" in request:
        version = ec2._get_template_from_args(request["LaunchTemplate"])
        for kind, given in convert_tag_spec(version.data.get("TagSpecifications", [])).items():
            tags[kind] = given | tags.get(kind, {})
        tags["instance"] = tags.get("instance", {}) | {
            "aws:ec2launchtemplate:id": version.template.id,
            "aws:ec2launchtemplate:version": str(version.number),
        }
        request = version.data | request
    if "ImageId" not in request:
        raise EC2ClientError("MissingParameter", "The request must contain the parameter ImageId")
    ec2.describe_images([request["ImageId"]])
    require_fit(ec2, request)
    check_user_data(request.get("UserData"), "InvalidParameterValue")
    if close := request.get("Placement", {}).get("GroupName", ""):
        find_placement_group(ec2, close)
    profile = None
    if named := request.get("IamInstanceProfile"):
        profile = filter_iam_instance_profiles(
            ec2.account_id, ec2.partition, named.get("Arn"), named.get("Name")
        )
    reservation = Reservation(random_reservation_id(), ec2.account_id)
    for _ in range(request.get("MaxCount", 1)):
        reserved = admit(ec2, request, _zone(ec2, request))
        instance = _instance(ec2, request, tags.get("network-interface", {}))
        instance.capacity_reservation_id = reserved
        instance.placement.group_name = close
        reservation.instances.append(instance)
        ec2.reservations[reservation.id] = reservation
        instance.add_tags(tags.get("instance", {}))
        add_launch_volumes(instance, request.get("BlockDeviceMappings", []), tags.get("volume", {}))
        if profile:
            ec2.associate_iam_instance_profile(instance.id, profile.name)
    return reservation


def _zone(ec2: Any, request: Request) -> str:
    """Unless it is given an interface that exists."""
    subnets = (each.get("SubnetId") for each in (*request.get("NetworkInterfaces", ()), request))
    if subnet := next(filter(None, subnets), None):
        return str(ec2.get_subnet(subnet).availability_zone)
    return str(request.get("Placement", {}).get("AvailabilityZone", f"{ec2.region_name}a"))


def _instance(ec2: Any, request: Request, interface_tags: dict[str, str]) -> Any:
    wanted = request.get("NetworkInterfaces") or [{"Groups": request.get("SecurityGroupIds")}]
    interfaces = {_slot(spec): _interface(ec2, request, spec, interface_tags) for spec in wanted}
    return Instance(  # type: ignore[abstract]  # moto leaves its CloudFormation methods out
        ec2,
        request["ImageId"],
        request.get("UserData"),
        interfaces[0].group_set,
        nics=[
            {"DeviceIndex": at, "NetworkInterfaceId": item.id} for at, item in interfaces.items()
        ],
        subnet_id=interfaces[0].subnet.id,
        region_name=ec2.region_name,
        instance_type=request.get("InstanceType", "m1.small"),
        lifecycle=request.get("InstanceMarketOptions", {}).get("MarketType"),
        client_token=request.get("ClientToken"),
        key_name=request.get("KeyName"),
        ebs_optimized=request.get("EbsOptimized", False),
        metadata_options=request.get("MetadataOptions"),
        monitoring_state="enabled" if request.get("Monitoring", {}).get("Enabled") else "disabled",
        disable_api_stop=request.get("DisableApiStop", False),
        disable_api_termination=request.get("DisableApiTermination", False),
        instance_initiated_shutdown_behavior=request.get("InstanceInitiatedShutdownBehavior"),
    )


def _slot(spec: Request) -> int:
    return int(spec.get("NetworkCardIndex", 0) * SLOTS_PER_CARD + spec.get("DeviceIndex", 0))


def _interface(ec2: Any, request: Request, spec: Request, tags: dict[str, str]) -> Any:
    """One that is made for the instance goes with it. One that it was given stays."""
    if "NetworkInterfaceId" in spec:
        interface = ec2.get_network_interface(spec["NetworkInterfaceId"])
        require_free(interface)
        _require_capacity(interface.subnet)
        return interface
    subnet_id = spec.get("SubnetId") or request.get("SubnetId")
    subnet = (
        ec2.get_subnet(subnet_id) if subnet_id else ec2.get_default_subnets()[_zone(ec2, request)]
    )
    _require_capacity(subnet)
    interface = ec2.create_network_interface(
        subnet,
        spec.get("PrivateIpAddress") or request.get("PrivateIpAddress"),
        spec.get("PrivateIpAddresses"),
        spec.get("Groups"),
        tags=tags,
        delete_on_termination=spec.get("DeleteOnTermination", True),
    )
    interface.interface_type = spec.get("InterfaceType", "interface")
    if interface.interface_type == "efa-only":
        interface.private_ip_address = interface.private_dns_name = None
        interface.private_ip_addresses = []
    try:
        interface.ipv4_prefixes = free_prefixes(subnet, spec.get("Ipv4PrefixCount", 0))
    except EC2ClientError:
        ec2.delete_network_interface(interface.id)
        raise
    return interface


def _require_capacity(subnet: Any) -> None:
    if subnet.availability_zone in OBSERVED.lost_zones:
        raise NoCapacityError(subnet.availability_zone)


@mend(Instance)
def prep_nics(_: Original, instance: Any, specs: list[Request], **_options: Any) -> None:
    """`launch` has made the interfaces, and moto would take a second address for the first."""
    instance.nics = {}
    for spec in specs:
        interface = instance.ec2_backend.get_network_interface(spec["NetworkInterfaceId"])
        instance.attach_eni(interface, spec["DeviceIndex"])


@mend(Instance)
def terminate(original: Original, instance: Any) -> Any:
    """Termination frees the interfaces that outlive an instance, and may be asked for twice."""
    if instance.state == "terminated":
        return instance.instance_state
    previous = original(instance)
    for interface in instance.nics.values():
        interface.instance = interface.attachment_id = interface.attach_time = None
        interface.status = "available"
    instance.security_groups = []
    return previous


@mend(Instance)
def network_interfaces(original: Original, instance: Any) -> Any:
    return [] if instance.state == "terminated" else original(instance)


@mend(Instance)
def private_ip_address(original: Original, instance: Any) -> Any:
    return None if instance.state == "terminated" else original(instance)


@mend(InstanceBackend)
def modify_instance_security_groups(original: Original, ec2: Any, *args: Any) -> Any:
    """An instance's groups are those of its primary interface."""
    instance = original(ec2, *args)
    instance.nics[0]._group_set = instance.security_groups
    return instance

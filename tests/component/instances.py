"""Nodes and monitors on loopback: instances of the emulated account, with their role's keys."""

from dataclasses import replace
from unittest import mock

from control_plane import daemons
from control_plane.specs import complete
from infra.keys.joining import PROFILES
from infra.keys.names import KUBERNETES_CA
from infra.plan.roles import ROLES
from infra.plan.spec import INSTANCE_ID_FILE, Certificate, HostSpec
from tests.component.people import assume

ISSUER = "kubespoke-issuer"


def launch(cluster, role, *, address=None, tags=None):
    """The id and address of a new instance, tagged as the cluster's own."""
    ec2 = cluster.account.session.client("ec2")
    tags = cluster.plan.names.tags(role, role) | (tags or {})
    listed = [{"Key": key, "Value": value} for key, value in tags.items()]
    placement = {}
    if address:
        block = f"{address.rpartition('.')[0]}.0/24"
        vpc = ec2.create_vpc(CidrBlock=block)["Vpc"]["VpcId"]
        subnet = ec2.create_subnet(VpcId=vpc, CidrBlock=block)["Subnet"]["SubnetId"]
        placement = {"SubnetId": subnet, "PrivateIpAddress": address}
    [instance] = ec2.run_instances(
        ImageId=cluster.plan.image,
        InstanceType="m7i.large",
        MinCount=1,
        MaxCount=1,
        TagSpecifications=[{"ResourceType": "instance", "Tags": listed}],
        **placement,
    )["Instances"]
    return instance["InstanceId"]


def as_instance(cluster, machine, role, **options):
    """Makes a machine the instance that EC2 lists at its address."""
    instance = launch(cluster, role, address=machine.host.address, **options)
    machine.host = replace(machine.host, instance_id=instance)
    machine.host.write(INSTANCE_ID_FILE, instance)
    return machine


def start_issuer(cluster, *flags, machine=None):
    machine = machine or as_instance(cluster, cluster.machine("api"), "api")
    machine.install()
    machine.start_daemon(ISSUER, *flags)
    return machine


def joiner(cluster, issuer, role="node", **options):
    """A machine whose spec has each of its role's profiles, and the channel."""
    leaves = {
        profile: Certificate(authority=KUBERNETES_CA, common_name=profile, profile=profile)
        for profile in PROFILES[role]
    }
    bare = HostSpec(
        role=role,
        secret_prefix=cluster.plan.names.secret_prefix,
        trust={"kubernetes": [KUBERNETES_CA]},
        certificates=leaves,
    )
    with mock.patch.object(daemons, "DAEMONS", [daemons.Channel]):
        cluster.specs[role], _ = complete(bare, cluster.plan, cluster.account.id, ROLES[role], role)
    machine = cluster.machine(role)
    references = replace(machine.host.references, balancer=issuer.host.address)
    machine.host = replace(machine.host, references=references)
    return as_instance(cluster, machine, role, **options)


def role_keys(cluster, role_name, session):
    """What EC2 would give an instance. The role may read the cluster's bucket, and no secret."""
    allowed = {"s3:GetObject": f"arn:aws:s3:::{cluster.bucket}/*"}
    return assume(cluster.account, role_name, session, allowed)

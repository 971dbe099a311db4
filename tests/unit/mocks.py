"""Runs the real program under Pulumi mocks that refuse what AWS refuses."""

import asyncio
import base64
import contextvars
import json
import os
import re
import threading
from dataclasses import dataclass, field, fields
from ipaddress import ip_address, ip_network
from unittest import mock

import pulumi
from pulumi.runtime import rpc
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.stack import run_pulumi_func

from hub import HubLink
from kubespoke import program
from sandbox.amis import DEBIAN
from tests.fleets import DEMO

NAME_LIMITS = {"LoadBalancer": 32, "TargetGroup": 32, "Role": 64, "InstanceProfile": 128}
RULE_DESCRIPTION = re.compile(r"[a-zA-Z0-9. _\-:/()#,@\[\]+=&;{}!$*]{0,255}")


@dataclass
class FakeAccount:
    """Stands in for the seam to AWS."""

    id: str = "012345678901"
    partition: str = "aws"
    hub_is_up: bool = True
    saml_is_up: bool = True
    certificate: str | None = None
    log_days: int | None = None
    enforced: list = field(default_factory=list)
    live: list = field(default_factory=list)
    sizes: dict = field(default_factory=dict)
    cidrs: list = field(default_factory=list)
    prepared: list = field(default_factory=list)
    credentials: dict = field(default_factory=dict)
    published: list = field(default_factory=list)
    issuer: str | None = None
    public_buckets_blocked: bool = False
    architectures: dict = field(default_factory=dict)
    reservations: dict = field(default_factory=dict)
    roles: dict = field(default_factory=dict)

    def group_size(self, group):
        return self.sizes.get(group, 0)

    def cluster_cidrs(self, fleet):
        return self.cidrs

    def has_hub(self, fleet):
        return self.hub_is_up

    def live_tags(self, cluster, having, value=""):
        live = [t for t in self.live if t["kubespoke:cluster"] == cluster and having in t]
        return [tags for tags in live if value in ("", tags[having])]

    def delete_unused_templates(self, names, keep):
        return []

    def host_parts(self, names):
        return []

    def root_device(self, image):
        return "/dev/xvda" if image in ("ami-0123456789abcdef0", *DEBIAN.values()) else "/dev/sda1"

    def architecture(self, image):
        return self.architectures.get(image)

    def reservation(self, id_):
        return self.reservations.get(id_)

    def role_arn(self, name):
        return self.roles.get(name)

    def blocks_public_buckets(self):
        return self.public_buckets_blocked

    def has_released(self, names, key):
        return any(key in objects for objects in self.prepared)

    def prepare(self, names, objects, rules):
        self.prepared.append(objects)

    def prepare_logs(self, names, days, rules):
        self.log_days = days

    def store_credentials(self, names, credentials, rules):
        self.credentials |= credentials

    def tag_instances(self, plan):
        pass

    def publish_oidc(self, names, issuer=None):
        assert self.prepared, "the keys do not exist yet"
        self.published.append(names.cluster)
        self.issuer = issuer

    def has_saml_vpn(self, fleet):
        return self.saml_is_up

    def vpn_certificate(self, names):
        return self.certificate

    def prepare_vpn(self, names, rules):
        self.certificate = self.certificate or f"arn:aws:acm:{names.region}:{self.id}:certificate/1"
        return self.certificate

    def enforce_revocations(self, names, endpoint_id):
        self.enforced.append(endpoint_id)


@dataclass
class Resource:
    urn: str
    type: str
    name: str
    id: str
    inputs: dict
    provider: str
    protect: bool
    ignore_changes: list
    aliases: list
    delete_before_replace: bool
    dependencies: set
    prepared_before: bool
    enforced_before: bool

    @property
    def kind(self):
        """Such as `ec2.Vpc`, or `kubespoke.Hub`."""
        package, module, name = self.type.split(":")
        return f"{module.split('/')[0] if package == 'aws' else package}.{name}"

    def __getitem__(self, name):
        return self.inputs[name]


class Stack(MockMonitor, pulumi.runtime.Mocks):
    """What a program registered, with the options that plain mocks do not show."""

    def __init__(self, account, hub_outputs, before=None):
        """`before` is the same stack's last update."""
        super().__init__(self)
        self.before = before
        self.account, self.hub_outputs = account, hub_outputs
        self.all, self.outputs = [], {}
        self._lock = threading.RLock()

    def of(self, kind, **inputs):
        found = (r for r in self.all if r.kind == kind and inputs.items() <= r.inputs.items())
        return sorted(found, key=lambda resource: resource.name)

    def one(self, kind, name=None, **inputs):
        [found] = [r for r in self.of(kind, **inputs) if name in (None, r.name)]
        return found

    def by_id(self, id_):
        [found] = [resource for resource in self.all if resource.id == id_]
        return found

    def needed_by(self, resource):
        """All that a resource depends on, by any number of steps."""
        by_urn = {each.urn: each for each in self.all}
        needed, queue = {}, list(resource.dependencies)
        while queue:
            if (urn := queue.pop()) not in needed and urn in by_urn:
                needed[urn] = by_urn[urn]
                queue += by_urn[urn].dependencies
        return list(needed.values())

    def make_urn(self, parent, type_, name):
        ancestry = parent.split("::")[2] if parent else "pulumi:pulumi:Stack"
        prefix = "" if ancestry == "pulumi:pulumi:Stack" else f"{ancestry}$"
        return f"urn:pulumi:{pulumi.get_stack()}::{pulumi.get_project()}::{prefix}{type_}::{name}"

    def RegisterResource(self, request):  # noqa: N802
        with self._lock:
            response = super().RegisterResource(request)
            if request.type != "pulumi:pulumi:Stack":
                resource = Resource(
                    urn=response.urn,
                    type=request.type,
                    name=request.name,
                    id=response.id,
                    inputs=rpc.deserialize_properties(request.object),
                    provider=request.provider,
                    protect=request.protect,
                    ignore_changes=list(request.ignoreChanges),
                    aliases=[alias.spec.name or alias.urn for alias in request.aliases],
                    delete_before_replace=request.deleteBeforeReplace,
                    dependencies=set(request.dependencies),
                    prepared_before=bool(self.account.prepared),
                    enforced_before=bool(self.account.enforced),
                )
                self._refuse_as_aws_would(resource)
                self.all.append(resource)
            return response

    def call(self, args):
        if args.token == "pulumi:pulumi:readStackOutputs":
            return {"outputs": self.before.outputs if self.before else {}}
        assert args.token == "pulumi:pulumi:readStackResourceOutputs", f"no need for {args.token}"
        if not self.before:
            assert not pulumi.runtime.is_dry_run(), "the engine would crash"
            return {"outputs": {}}
        state = {each.urn: each.inputs for each in self.before.all}
        state[self.make_urn("", "pulumi:pulumi:Stack", "root")] = self.before.outputs
        return {"outputs": {urn: {"outputs": values} for urn, values in state.items()}}

    def new_resource(self, args):
        if args.typ == "pulumi:pulumi:StackReference":
            return args.name, {"name": args.name, "outputs": self.hub_outputs}
        id_ = f"{pulumi.get_stack()}/{args.typ}/{args.name}" if args.custom else None
        made = {"dnsName": "api.elb.test", "domainName": "d1.cloudfront.net", "latestVersion": 7}
        return id_, {"arn": id_, **made, **args.inputs}

    def _refuse_as_aws_would(self, new):
        assert all(old.urn != new.urn for old in self.all), f"duplicate URN {new.urn}"
        limit = NAME_LIMITS.get(new.kind.split(".")[1], 255)
        assert len(new.inputs.get("name", "")) <= limit, f"{new.name}: the name is too long"
        assert len(new.inputs.get("userData", "")) <= 16384, f"{new.name}: too much user data"
        if new.kind == "ec2.Vpc":
            assert 16 <= ip_network(new["cidrBlock"]).prefixlen <= 28
        elif new.kind == "ec2.Subnet":
            cidr = ip_network(new["cidrBlock"])
            assert 16 <= cidr.prefixlen <= 28
            blocks = [r for r in self.needed_by(new) if r.kind.startswith("ec2.Vpc")]
            assert any(cidr.subnet_of(ip_network(block["cidrBlock"])) for block in blocks)
            assert not any(cidr.overlaps(ip_network(s["cidrBlock"])) for s in self.of("ec2.Subnet"))
        elif new.kind == "ec2.NetworkInterface":
            subnet = ip_network(self.by_id(new["subnetId"])["cidrBlock"])
            assert subnet[4] <= ip_address(new["privateIps"][0]) < subnet[-1], "a reserved address"
            assert not self.of(new.kind, privateIps=new["privateIps"]), "an address in use"
        elif new.kind == "ec2.Route":
            vpc = self.by_id(self.by_id(new["routeTableId"])["vpcId"])
            assert new["destinationCidrBlock"] != vpc["cidrBlock"], "the local route's range"
        elif new.kind == "ec2clientvpn.Route":
            subnet = new["targetVpcSubnetId"]
            assert self.of("ec2clientvpn.NetworkAssociation", subnetId=subnet), "no association"
        elif new.kind.startswith("vpc.SecurityGroup"):
            assert RULE_DESCRIPTION.fullmatch(new["description"])
        elif new.kind == "s3.Bucket":
            assert re.fullmatch(r"[a-z0-9][a-z0-9-]{1,61}[a-z0-9]", new["bucket"])


def deploy(name, fleet=DEMO, *, account=None, preview=False, hub=None, stack=None, main=None):
    """Runs one stack's program. Pass `stack` to see what was registered before a failure."""
    account = account or FakeAccount()
    outputs = [output.name for output in fields(HubLink)]
    stack = stack or Stack(account, hub.outputs if hub else {key: key for key in outputs})

    def export(key, value):
        pulumi.Output.from_input(value).apply(lambda known: stack.outputs.update({key: known}))

    async def run():
        # The SDK keeps these from the last program, which may have failed half way.
        pulumi.runtime.settings.ROOT.set(None)
        pulumi.runtime.settings.SETTINGS.outputs.clear()
        pulumi.runtime.set_mocks(
            stack, "kubespoke", name, preview, monitor=stack, organization="organization"
        )
        await run_pulumi_func(main or program.run)

    with (
        mock.patch.dict(os.environ, KUBESPOKE_FLEET=str(fleet or "")),
        mock.patch.object(program, "connect", return_value=stack.account),
        mock.patch.object(pulumi, "export", export),
    ):
        contextvars.copy_context().run(asyncio.run, run())
    return stack


def user_data(resource):
    text = resource["userData"]
    return base64.b64decode(text).decode() if resource.kind == "ec2.LaunchTemplate" else text


def statements(stack, role):
    return json.loads(stack.one("iam.RolePolicy", role)["policy"])["Statement"]

"""The snapshot of an account in which the programs ran, with what AWS would add by itself."""

from collections import defaultdict
from ipaddress import IPv4Network

from kubespoke.operations.isolation import snapshot as model
from kubespoke.operations.isolation.spans import addresses, ports, union
from tests.unit.mocks import FakeAccount, Stack, deploy


def resources_of(name, fleet, hub_outputs=None):
    """A stack's resources and outputs, in a form that can leave the process."""
    stack = deploy(name, fleet, stack=Stack(FakeAccount(), hub_outputs))
    return stack.all, stack.outputs


def snapshot_of(resources):
    return _Account(resources).snapshot()


class _Account:
    def __init__(self, resources):
        self.by_id = {each.id: each for each in resources}
        self.kinds = defaultdict(list)
        for each in resources:
            self.kinds[each.kind].append(each)
        self.blocks = {vpc.id: [vpc["cidrBlock"]] for vpc in self.kinds["ec2.Vpc"]}
        for block in self.kinds["ec2.VpcIpv4CidrBlockAssociation"]:
            self.blocks[block["vpcId"]].append(block["cidrBlock"])

    def snapshot(self):
        kinds = self.kinds
        table_of = {a["subnetId"]: a["routeTableId"] for a in kinds["ec2.RouteTableAssociation"]}
        return model.Snapshot(
            vpcs=tuple(
                model.Vpc(
                    id=vpc.id,
                    addresses=addresses(*self.blocks[vpc.id]),
                    fleet=vpc["tags"].get("kubespoke:fleet"),
                    cluster=vpc["tags"].get("kubespoke:cluster"),
                )
                for vpc in kinds["ec2.Vpc"]
            ),
            subnets=tuple(
                model.Subnet(
                    id=each.id,
                    vpc=each["vpcId"],
                    zone=each["availabilityZone"],
                    addresses=addresses(each["cidrBlock"]),
                    table=table_of.get(each.id),
                )
                for each in kinds["ec2.Subnet"]
            ),
            tables=tuple(self.tables()),
            attachments=tuple(self.attachments()),
            nats=tuple(
                model.Nat(
                    id=n.id, subnet=n["subnetId"], addresses=addresses(self.at(n["subnetId"]))
                )
                for n in kinds["ec2.NatGateway"]
            ),
            groups=tuple(self.groups()),
            interfaces=tuple(self.interfaces()),
            endpoints=tuple(map(self.endpoint, kinds["ec2clientvpn.Endpoint"])),
        )

    def at(self, subnet):
        return str(IPv4Network(self.by_id[subnet]["cidrBlock"])[5])

    def tables(self):
        routes = defaultdict(list)

        def add(table, cidr, target, **more):
            routes[table].append(model.Route(destination=IPv4Network(cidr), target=target, **more))

        owners = {table.id: table["vpcId"] for table in self.kinds["ec2.RouteTable"]}
        main = {f"{vpc}/main": vpc for vpc in self.blocks}
        for table, vpc in (owners | main).items():
            for block in self.blocks[vpc]:
                add(table, block, model.LOCAL)
        for route in self.kinds["ec2.Route"]:
            [target] = [
                v for k, v in route.inputs.items() if k.endswith("Id") and k != "routeTableId"
            ]
            internet = self.by_id[target].kind == "ec2.InternetGateway"
            add(
                route["routeTableId"],
                route["destinationCidrBlock"],
                model.INTERNET if internet else target,
            )
        for route in self.kinds["ec2transitgateway.Route"]:
            target = route.inputs.get("transitGatewayAttachmentId", model.BLACKHOLE)
            add(route["transitGatewayRouteTableId"], route["destinationCidrBlock"], target)
        for link in self.kinds["ec2transitgateway.RouteTablePropagation"]:
            attachment = self.by_id[link["transitGatewayAttachmentId"]]
            for block in self.blocks[attachment["vpcId"]]:
                add(link["transitGatewayRouteTableId"], block, attachment.id, propagated=True)
        for id_ in [*owners, *main, *(t.id for t in self.kinds["ec2transitgateway.RouteTable"])]:
            yield model.RouteTable(id=id_, routes=tuple(routes[id_]), main_of=main.get(id_))

    def attachments(self):
        table_of = {
            link["transitGatewayAttachmentId"]: link["transitGatewayRouteTableId"]
            for link in self.kinds["ec2transitgateway.RouteTableAssociation"]
        }
        for each in self.kinds["ec2transitgateway.VpcAttachment"]:
            # Left on, these would join it to a default table, which is not modelled here.
            assert each["transitGatewayDefaultRouteTableAssociation"] is False
            assert each["transitGatewayDefaultRouteTablePropagation"] is False
            yield model.Attachment(
                id=each.id,
                gateway=each["transitGatewayId"],
                vpc=each["vpcId"],
                subnets=tuple(each["subnetIds"]),
                table=table_of.get(each.id),
            )

    def groups(self):
        rules = defaultdict(list)
        for direction, kind in (("in", "Ingress"), ("out", "Egress")):
            for rule in self.kinds[f"vpc.SecurityGroup{kind}Rule"]:
                get = rule.inputs.get
                span = [int(get(key)) for key in ("fromPort", "toPort") if get(key) is not None]
                rules[rule["securityGroupId"]].append(
                    model.Rule(
                        direction=direction,
                        ports=ports(rule["ipProtocol"], *span),
                        addresses=addresses(*filter(None, [get("cidrIpv4")])),
                        groups=tuple(filter(None, [get("referencedSecurityGroupId")])),
                    )
                )
        for group in self.kinds["ec2.SecurityGroup"]:
            yield model.Group(id=group.id, rules=tuple(rules[group.id]))

    def interfaces(self):
        def placed(owner, subnets, groups, description=""):
            for subnet in subnets:
                address = owner.inputs.get("privateIps") or [self.at(subnet)]
                yield model.Interface(
                    id=f"{owner.id}/{subnet}",
                    subnet=subnet,
                    addresses=addresses(*address),
                    groups=tuple(groups),
                    description=description,
                    role=owner["tags"].get("kubespoke:role"),
                )

        for each in self.kinds["ec2.NetworkInterface"]:
            yield from placed(each, [each["subnetId"]], each["securityGroups"])
        for each in self.kinds["lb.LoadBalancer"]:
            described = f"ELB net/{each['name']}/0123"
            yield from placed(each, each["subnets"], each["securityGroups"], described)
        for each in self.kinds["ec2clientvpn.Endpoint"]:
            described = f"ClientVPN Endpoint resource, EndpointID: {each.id}"
            yield from placed(each, self.endpoint(each).routes, each["securityGroupIds"], described)

    def endpoint(self, endpoint):
        def own(kind):
            found = self.kinds[f"ec2clientvpn.{kind}"]
            return [each for each in found if each["clientVpnEndpointId"] == endpoint.id]

        def routed(subnet):
            through = [route for route in own("Route") if route["targetVpcSubnetId"] == subnet]
            return addresses(*(route["destinationCidrBlock"] for route in through))

        return model.VpnEndpoint(
            id=endpoint.id,
            vpc=endpoint["vpcId"],
            groups=tuple(endpoint["securityGroupIds"]),
            routes={
                link["subnetId"]: routed(link["subnetId"]) for link in own("NetworkAssociation")
            },
            authorized=union(addresses(r["targetNetworkCidr"]) for r in own("AuthorizationRule")),
        )

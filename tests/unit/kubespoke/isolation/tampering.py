"""Changes that someone could make by hand, applied to the snapshot of what the programs built."""

from dataclasses import replace
from ipaddress import IPv4Network

from kubespoke.operations.isolation import snapshot as model
from kubespoke.operations.isolation.analysis import Promise, analyse
from kubespoke.operations.isolation.spans import EVERYTHING, NOTHING, addresses, ports


def _ids(kind):
    module, name = kind.split(".")
    token = f"aws:{module}/{name[0].lower()}{name[1:]}:{name}"
    return lambda stack, part="": f"{stack}/{token}/{stack}{part and '-'}{part}"


vpc, subnet, table = _ids("ec2.Vpc"), _ids("ec2.Subnet"), _ids("ec2.RouteTable")
group, nat = _ids("ec2.SecurityGroup"), _ids("ec2.NatGateway")
attachment = _ids("ec2transitgateway.VpcAttachment")
GATEWAY = _ids("ec2transitgateway.TransitGateway")("hub")
ENDPOINT = _ids("ec2clientvpn.Endpoint")("hub", "vpn")
FROM_HUB = _ids("ec2transitgateway.RouteTable")("hub", "from-hub")
FROM_SPOKES = _ids("ec2transitgateway.RouteTable")("hub", "from-spokes")


class Account:
    def __init__(self, snapshot, fleet):
        self.snapshot, self.fleet = snapshot, fleet

    def report(self, only=None, **promised):
        return analyse(self.snapshot, replace(Promise.of(self.fleet), **promised), only)

    def get(self, kind, id_):
        [found] = [each for each in getattr(self.snapshot, kind) if each.id == id_]
        return found

    def add(self, kind, *new):
        self.snapshot = replace(self.snapshot, **{kind: (*getattr(self.snapshot, kind), *new)})

    def remove(self, kind, unwanted):
        before = getattr(self.snapshot, kind)
        kept = tuple(each for each in before if not unwanted(each))
        assert kept != before
        self.snapshot = replace(self.snapshot, **{kind: kept})

    def edit(self, kind, id_, **changes):
        edited = replace(self.get(kind, id_), **changes)
        self.remove(kind, lambda each: each.id == id_)
        self.add(kind, edited)

    def block(self, cluster):
        """The first range of a cluster's VPC."""
        return self.get("tables", f"{vpc(cluster)}/main").routes[0].destination

    def route(self, table_id, cidr, target=None, **more):
        """Sets a route, or with no target deletes it."""
        cidr = IPv4Network(cidr)
        kept = [route for route in self.get("tables", table_id).routes if route.destination != cidr]
        new = [model.Route(destination=cidr, target=target, **more)] if target else []
        self.edit("tables", table_id, routes=(*kept, *new))

    def route_all(self, cluster, cidr, target=None):
        for zone in self.fleet.zones:
            self.route(table(cluster, f"private-{zone}"), cidr, target)

    def allow(self, group_id, direction, allowed=EVERYTHING, cidr="0.0.0.0/0"):
        rule = model.Rule(direction=direction, ports=allowed, addresses=addresses(cidr))
        self.edit("groups", group_id, rules=(*self.get("groups", group_id).rules, rule))

    def open_up(self, *clusters):
        for cluster in clusters:
            self.route_all(cluster, self.fleet.spokes_cidr, GATEWAY)
            for direction in ("in", "out"):
                self.allow(group(cluster, "etcd"), direction, cidr=self.fleet.spokes_cidr)


def propagation(account, a, b):
    account.route(FROM_SPOKES, account.block(b), attachment(b), propagated=True)
    return attachment(b)


def static_route(account, a, b):
    account.route(FROM_SPOKES, f"{account.block(b)[77]}/32", attachment(b))
    return attachment(b)


def association(account, a, b):
    account.edit("attachments", attachment(a), table=FROM_HUB)
    return attachment(a)


def turn_around(account, a, b):
    account.route(FROM_SPOKES, account.fleet.spokes_cidr, attachment("hub"))
    account.route(table("hub", "transit"), account.fleet.spokes_cidr, GATEWAY)
    return table("hub", "transit")


def peering(account, a, b):
    account.add("peerings", model.Peering(id="pcx-1", vpcs=(vpc(a), vpc(b))))
    return "pcx-1"


LEAKS = (propagation, static_route, association, turn_around, peering)
"""Each lets packets pass from `a` to `b`, and returns a resource that must be named."""


def no_summary_route(account, cluster):
    account.route(table("hub", "access"), account.fleet.spokes_cidr)
    return table("hub", "access")


def no_propagation(account, cluster):
    account.route(FROM_HUB, account.block(cluster))
    return FROM_HUB


def no_hub_propagation(account, cluster):
    account.route(FROM_SPOKES, account.fleet.hub.cidr)
    return FROM_SPOKES


def no_association(account, cluster):
    account.edit("attachments", attachment(cluster), table=None)
    return attachment(cluster)


def no_route_back_in_one_zone(account, cluster):
    private = table(cluster, f"private-{account.fleet.zones[-1]}")
    account.route(private, account.fleet.hub.cidr)
    return private


def no_attachment_in_one_zone(account, cluster):
    subnets = account.get("attachments", attachment(cluster)).subnets
    account.edit("attachments", attachment(cluster), subnets=subnets[1:] or ("elsewhere",))
    return attachment(cluster)


def no_rule_for_the_issuer(account, cluster):
    rules = account.get("groups", group(cluster, "balancer")).rules
    kept = tuple(rule for rule in rules if not rule.ports & ports("tcp", 8443, 8443))
    account.edit("groups", group(cluster, "balancer"), rules=kept)
    return group(cluster, "balancer")


def no_vpn_rule(account, cluster):
    account.edit("endpoints", ENDPOINT, authorized=NOTHING)
    return ENDPOINT


def no_vpn_route_in_one_subnet(account, cluster):
    access = subnet("hub", f"access-{account.fleet.zones[-1]}")
    routes = account.get("endpoints", ENDPOINT).routes
    account.edit("endpoints", ENDPOINT, routes=routes | {access: NOTHING})
    return access


def no_vpn_association(account, cluster):
    account.edit("endpoints", ENDPOINT, routes={})
    return ENDPOINT


def no_way_out_of_the_vpn(account, cluster):
    account.edit("groups", group("hub", "vpn"), rules=())
    return group("hub", "vpn")


CUTS = (
    no_summary_route,
    no_propagation,
    no_hub_propagation,
    no_association,
    no_route_back_in_one_zone,
    no_attachment_in_one_zone,
    no_rule_for_the_issuer,
)
VPN_CUTS = (no_vpn_rule, no_vpn_route_in_one_subnet, no_vpn_association, no_way_out_of_the_vpn)
"""Each keeps the hub from a cluster's API, and returns a resource that must be named."""

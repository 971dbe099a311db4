"""Which part of a path is to blame. Paths with the same culprit get equal causes."""

from collections.abc import Mapping

from kubespoke.operations.isolation.paths import End, Hop, Path
from kubespoke.operations.isolation.report import Cause
from kubespoke.operations.isolation.snapshot import LOCAL, Snapshot

RESTORE = "`pulumi up --refresh` on the stack that made it puts back what kubespoke built"


def of_leak(snapshot: Snapshot, path: Path, misassociated: Mapping[str, str]) -> Cause:
    """`misassociated` has the sender's attachments to the hub's own route tables, by table.

    Those tables are right to lead to every spoke.
    """
    label, hops = snapshot.label, path.hops_outside
    if len(hops) > 1 and hops[1].subnet and hops[1].route.target != LOCAL:
        there, onward, vpc = hops[0], hops[1], hops[1].subnet.vpc
        return Cause(
            "turn-around",
            f"Packets turn around in {label(vpc)}: {_told(snapshot, there)}, "
            f"and there {_told(snapshot, onward)}.",
            f"Delete the route for {onward.route.written} from {onward.table}, and make "
            f"{there.table} drop what is addressed to spokes.",
            (vpc, there.table, there.route.target, onward.table, onward.route.target),
        )
    if path.peering:
        return Cause(
            "peering",
            f"The peering {label(path.peering)} joins two spokes.",
            f"aws ec2 delete-vpc-peering-connection --vpc-peering-connection-id {path.peering}",
            (path.peering,),
        )
    hop = hops[0]
    table, target = hop.table, hop.route.target
    if link := misassociated.get(table):
        return Cause(
            "association",
            f"The attachment {label(link)} is associated with the hub's own route table "
            f"{label(table)}.",
            f"Disassociate {link}, and associate it with a table that leads only to the hub.",
            (link, table),
        )
    if hop.route.propagated:
        return Cause(
            "propagation",
            f"The attachment {label(target)} propagates its routes to {label(table)}, "
            "which routes other spokes' packets.",
            "aws ec2 disable-transit-gateway-route-table-propagation "
            f"--transit-gateway-route-table-id {table} --transit-gateway-attachment-id {target}",
            (target, table),
        )
    if hop.route.prefix_list:
        delete = f"prefix-list-reference --prefix-list-id {hop.route.written}"
    else:
        delete = f"route --destination-cidr-block {hop.route.written}"
    return Cause(
        "static route",
        f"A static route leads to a spoke: {_told(snapshot, hop)}.",
        f"aws ec2 delete-transit-gateway-{delete} --transit-gateway-route-table-id {table}",
        (table, target, *filter(None, [hop.route.prefix_list])),
    )


def of_doubt(snapshot: Snapshot, path: Path, end: End) -> Cause:
    if end.how == "unread":
        return Cause(
            "unread table",
            f"The routes of {snapshot.label(end.at)} could not be read in full: they are another "
            "account's, are chosen by a policy, or were cut short by AWS.",
            "Check them by hand, or detach the spoke from that gateway.",
            (end.at,),
        )
    hop = path.hops[-1]
    return Cause(
        "unknown target",
        f"A route cannot be followed: {_told(snapshot, hop)}.",
        f"Check by hand where {end.at} forwards to, or route the fleet's CIDRs past it.",
        (hop.table, end.at),
    )


def of_dead_end(snapshot: Snapshot, path: Path, end: End, goal: str) -> Cause:
    """`goal` is where the packets should have gone, in words."""
    at = snapshot.label(end.at)
    # With a route missing, the default one takes over, and fails only further on.
    nats = {nat.id for nat in path.nats}
    astray = [hop for hop in path.hops if hop.route.target in nats] or list(path.hops[-1:])
    if end.how == "unassociated":
        kind, text = "missing association", f"The attachment {at} has no route table"
    elif end.how == "unattached":
        kind, text = "missing attachment", f"{at} has no link to the gateway in the sender's zone"
    elif end.how == "no route" and not nats:
        kind, text = "missing route", f"The route table {at} has no route to {goal}"
    else:
        hop = astray[0]
        text = f"The way to {goal} is missing: {_told(snapshot, hop)}"
        return Cause("missing route", f"{text}.", _add_route(hop), (hop.table,))
    return Cause(kind, f"{text}.", f"Add it; {RESTORE}.", (end.at,))


def _add_route(hop: Hop) -> str:
    needed = "a route to the gateway" if hop.subnet else "the propagation"
    return f"Add {needed}, and delete any route that overrides it; {RESTORE}."


def _told(snapshot: Snapshot, hop: Hop) -> str:
    table, target = snapshot.label(hop.table), snapshot.label(hop.route.target)
    return f"{table} sends {hop.route.written} to {target}"

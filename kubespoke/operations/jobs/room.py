"""Which nodes could take one of a gang's pods, and what stands in the way on the others."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal

from infra.protocol.gangs import JOB_LABEL
from infra.protocol.jobs import LAUNCHER_VARIABLE, variables_of
from infra.protocol.members import IN_PLACE_LABEL
from infra.protocol.objects import Object, is_tolerated, quantity, requests_of, total_of
from infra.protocol.occupancy import Occupant
from infra.protocol.repair import State, record_of

FREE = "free"

Amounts = Mapping[str, Decimal]


@dataclass(frozen=True, kw_only=True)
class BoundPod:
    """A pod that has a node."""

    node: str
    holder: str
    whole_node: bool
    takes: Amounts


@dataclass(frozen=True)
class Verdict:
    cause: str
    """`free`, or one of the words that docs/jobs.md lists."""
    words: str


def tenant(node: str, pod: Occupant, seen_from: str) -> BoundPod:
    """`seen_from` is the namespace whose jobs go by their names alone."""
    prefix = "" if pod.namespace == seen_from else f"{pod.namespace}/"
    return BoundPod(
        node=node,
        holder=f"job {prefix}{pod.gang}" if pod.gang else "other pods",
        whole_node=pod.whole_node,
        takes=total_of(pod.requests),
    )


def survey(
    template: Object, nodes: Iterable[Object], bound_pods: Iterable[BoundPod]
) -> Counter[Verdict]:
    """How many nodes get each verdict. `bound_pods` leaves out the gang's own pods."""
    by_node = defaultdict(list)
    for each in bound_pods:
        by_node[each.node].append(each)
    return Counter(_verdict(template, node, by_node[node["metadata"]["name"]]) for node in nodes)


def _verdict(template: Object, node: Object, bound_pods: list[BoundPod]) -> Verdict:
    conditions = {each["type"]: each["status"] for each in node["status"].get("conditions", ())}
    if conditions.get("Ready") != "True":
        return Verdict("not-ready", "not ready")
    record = record_of(node["metadata"])
    if record.state in (State.SPARE, State.RESERVED):
        return Verdict("spare", "kept for jobs that lose a node")
    if record.state != State.READY:
        return Verdict("repair", "in repair" if record.fault else "being tested")
    in_place = LAUNCHER_VARIABLE in variables_of(template["spec"])
    if in_place and IN_PLACE_LABEL not in node["metadata"].get("labels", {}):
        return Verdict("out-of-date", "too old for this job, until its operator refreshes the pool")
    if node["spec"].get("unschedulable"):
        return Verdict("cordoned", "cordoned")
    for taint in node["spec"].get("taints", ()):
        if not is_tolerated(taint, template["spec"].get("tolerations", ())):
            value = f"={taint['value']}" if taint.get("value") else ""
            return Verdict("taint", f"tainted {taint['key']}{value}:{taint['effect']}")
    offered = node["status"].get("allocatable", {})
    needs = total_of(requests_of(template["spec"]))
    for name, amount in needs.items():
        if quantity(offered.get(name, "0")) < amount:
            return Verdict("too-small", f"too small, with {offered.get(name, 0)} {name}")
    alone = JOB_LABEL in template["metadata"].get("labels", {})
    in_the_way = [each for each in bound_pods if alone and each.whole_node]
    for name, amount in needs.items():
        takers = [each for each in bound_pods if name in each.takes]
        if quantity(offered.get(name, "0")) - sum(each.takes[name] for each in takers) < amount:
            in_the_way += takers
    if in_the_way:
        return Verdict("held", f"held by {min(each.holder for each in in_the_way)}")
    return Verdict(FREE, FREE)

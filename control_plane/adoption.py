"""Imports the instances, volumes and interfaces that a killed update created but never recorded.

Each holds a fixed address or a member's place, so a second one cannot be made. Nor may it be
deleted: an etcd host that Pulumi does not know still boots, and votes.
"""

from collections.abc import Iterator, Mapping, Sequence

import pulumi

from infra.aws.account import Account
from infra.aws.deployed import Deployed
from infra.aws.host_parts import VOLUME, HostPart
from infra.errors import KubespokeError
from infra.plan.cluster import ClusterPlan

Key = tuple[str, str]
"""A resource's type and name."""


def adopting(name: str, plan: ClusterPlan, account: Account) -> pulumi.ResourceOptions:
    """Options for the control plane of this name, which its resources inherit."""
    recorded = _recorded()
    ids = dict(orphans(name, plan, account.host_parts(plan.names), recorded))
    # Launch templates are created at the same moment as these hosts. One that was read back does
    # not pass the provider's validation, so it cannot be imported; but nothing uses it yet.
    if recorded and not pulumi.runtime.is_dry_run():
        for id_ in account.delete_unused_templates(plan.names, keep=set(recorded.values())):
            pulumi.warn(f"deleted {id_}, which an interrupted update left unrecorded and unused")

    def adopt(
        args: pulumi.ResourceTransformationArgs,
    ) -> pulumi.ResourceTransformationResult | None:
        if (id_ := ids.get((args.type_, args.name))) is None:
            return None
        pulumi.warn(
            f"{args.name}: adopting {id_} as it is, since an interrupted update left it "
            "unrecorded; if you have changed the fleet file since, run `pulumi up` once more"
        )
        # Pulumi refuses an import that would have to change or replace what it imports.
        given = [key for key, value in args.props.items() if value is not None]
        options = pulumi.ResourceOptions(import_=id_, ignore_changes=given)
        return pulumi.ResourceTransformationResult(args.props, args.opts.merge(options))

    return pulumi.ResourceOptions(transformations=[adopt] if ids else None)


def orphans(
    name: str, plan: ClusterPlan, parts: Sequence[HostPart], recorded: Mapping[Key, str]
) -> Iterator[tuple[Key, str]]:
    """Only in a VPC that the state holds, so that no stack takes what is another's."""
    members = (*plan.etcd.members, *plan.events_etcd.members)
    places = {member.name: (member.zone, str(member.address)) for member in members}
    places["monitor"] = plan.monitor.zone, str(plan.monitor.address)
    known, found = set(recorded.values()), dict[Key, list[str]]()
    for part in parts:
        key = part.type, f"{name}-{part.host}"
        if part.id in known or part.vpc not in known or part.place not in places.get(part.host, ()):
            continue
        # An import in the place of a recorded resource deletes that one.
        if not (part.type == VOLUME and key in recorded):
            found.setdefault(key, []).append(part.id)
    for key, ids in found.items():
        if len(ids) > 1:
            raise KubespokeError(
                f"the stack has no volume for {key[1]}, and {' and '.join(sorted(ids))} have its "
                "tags; remove the tags of all but the one with its data"
            )
        yield key, ids[0]


def _recorded() -> dict[Key, str]:
    """The ids in this stack's own state."""
    split = ((urn.split("::", 3), values) for urn, values in Deployed.read().resources.items())
    return {
        (types.rpartition("$")[2], name): values["id"]
        for (_, _, types, name), values in split
        if "kubespoke:index:" in types  # a project's own resource may have one of our names
        and isinstance(values.get("id"), str)
    }

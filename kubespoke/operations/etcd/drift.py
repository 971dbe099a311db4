"""Whether a member runs what the fleet file asks for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from infra.plan.spec import HostSpec


def spec_is_current(desired: HostSpec, report: Mapping[str, Any]) -> bool:
    """`report` is the answer to `/v1/host`."""
    return instance_is_current(desired, report) and volume_is_current(desired, report)


def instance_is_current(desired: HostSpec, report: Mapping[str, Any]) -> bool:
    return report["running"] in {spec.sha256 for spec in _equivalents(desired)}


def volume_is_current(desired: HostSpec, report: Mapping[str, Any]) -> bool:
    """A volume with no spec yet will take its host's."""
    applied = {spec.without_channel().sha256 for spec in _equivalents(desired)}
    return report["applied"] in {None, *applied}


def _equivalents(desired: HostSpec) -> list[HostSpec]:
    """The spec at each smaller size of the store. Growing changes nothing that a member runs."""
    if (membership := desired.membership) is None:
        return [desired]
    peers = sorted(membership.peers.items())
    return [
        replace(desired, membership=replace(membership, peers=dict(peers[: last + 1])))
        for last in range(len(peers))
    ]

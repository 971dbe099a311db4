"""Whether a member runs what the fleet file asks for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from infra.plan.spec import HostSpec
from infra.release.support import version_of
from infra.release.upstream import EARLIER_ETCD_VERSION
from kubespoke.operations.etcd.quorum import RefusedError


def spec_is_current(desired: HostSpec, report: Mapping[str, Any]) -> bool:
    """`report` is the answer to `/v1/host`."""
    return instance_is_current(desired, report) and volume_is_current(desired, report)


def instance_is_current(desired: HostSpec, report: Mapping[str, Any]) -> bool:
    return report["running"] in {spec.sha256 for spec in _equivalents(desired)}


def volume_is_current(desired: HostSpec, report: Mapping[str, Any]) -> bool:
    """A volume with no spec yet will take its host's."""
    applied = {spec.without_channel().sha256 for spec in _equivalents(desired)}
    return report["applied"] in {None, *applied}


def check_version_step(running: list[str], wanted: str) -> None:
    """etcd goes forward by one minor version at a time, and never back."""
    target = version_of(wanted)[:2]
    for version in running:
        major, number, patch = version_of(version)
        if target < (major, number):
            raise RefusedError(
                f"etcd {version} is running, and cannot go back to {wanted}; "
                f'write `etcd_version: "{version}"`, or use a later kubespoke'
            )
        if target > (major, number + 1):
            raise RefusedError(
                f"etcd {version} is running, and cannot skip to {wanted}; "
                f"first roll with a kubespoke that has etcd {major}.{number + 1}"
            )
        # Earlier patches have faults that can keep a member from starting on 3.6.
        if (major, number) == (3, 5) < target and patch < 32:
            raise RefusedError(
                f"etcd {version} is running, and must be 3.5.32 or later to go to {wanted}; "
                f'first roll with `binaries: upstream` and `etcd_version: "{EARLIER_ETCD_VERSION}"`'
            )


def _equivalents(desired: HostSpec) -> list[HostSpec]:
    """The spec at each smaller member count. Growing changes nothing that a member runs."""
    if (membership := desired.membership) is None:
        return [desired]
    peers = sorted(membership.peers.items())
    return [
        replace(desired, membership=replace(membership, peers=dict(peers[: last + 1])))
        for last in range(len(peers))
    ]

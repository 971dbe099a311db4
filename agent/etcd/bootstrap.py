"""Boots an etcd member, and decides whether one with no data may bootstrap an etcd cluster.

It may do so once in its life, and two write-once markers in the cluster's bucket see to that. The
etcd cluster's marker lists its initial members, and the first to boot writes it. Each of those has
its own, with a random claim that is also on its disk until etcd has written data there. So members
boot in any order and survive a crash at any step, but a wiped or added member never bootstraps a
second etcd cluster. It joins by an operator's invitation, which is on its disk until etcd has data.
"""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from agent.boot.host import Host, wait_for
from agent.boot.install import install
from agent.boot.services import start_services
from agent.etcd import disk
from infra.errors import KubespokeError
from infra.files import write_file
from infra.plan.spec import (
    ETCD_BOOTSTRAP_FILE,
    ETCD_DATA_DIRECTORY,
    ETCD_MOUNT,
    HostSpec,
    Membership,
    read_versioned,
)
from infra.protocol.channel import APPLIED_SPEC_FILE

FORMAT = 1

WRITE_AHEAD_LOG = f"{ETCD_DATA_DIRECTORY}/member/wal"
_CLAIM = f"{ETCD_MOUNT}/claim"
_INVITATION = f"{ETCD_MOUNT}/invitation.json"


class IdleError(Exception):
    """This member must wait for an operator."""


def applied_spec(host: Host) -> HostSpec:
    """The spec on the data volume. A new host under old data must not upgrade etcd unasked."""
    path = host.path(APPLIED_SPEC_FILE)
    if not path.exists():
        write_file(path, host.spec.without_channel().encode(), 0o644)
    return HostSpec.decode(path.read_bytes())


def refuse_if_it_held_data(host: Host) -> None:
    member = membership(host)
    if host.bucket.has(_member_marker(member)):
        raise _lost_data(member)


def give_up_bootstrap(host: Host) -> None:
    """This member gets its data from an operator. If it loses that, it must not bootstrap."""
    for file in (_CLAIM, _INVITATION, ETCD_BOOTSTRAP_FILE):
        host.path(file).unlink(missing_ok=True)
    _mark(host, _member_marker(membership(host)), claim=secrets.token_hex(16))


def invite(host: Host, peers: dict[str, str]) -> None:
    host.write(_INVITATION, json.dumps({"format": FORMAT, "peers": peers}))


@contextmanager
def bootstrapping(host: Host) -> Iterator[None]:
    """Around the start of etcd: lets a member with no data bootstrap its cluster, or join it."""
    data, invitation = host.path(WRITE_AHEAD_LOG), host.path(_INVITATION)
    if not data.exists():
        if invitation.exists():
            state = "existing"
            peers = read_versioned(invitation.read_bytes(), FORMAT, _INVITATION)["peers"]
        else:
            state, peers = "new", _claim_a_place(host)
        settings = f"ETCD_INITIAL_CLUSTER_STATE={state}\nETCD_INITIAL_CLUSTER={listed(peers)}\n"
        host.write(ETCD_BOOTSTRAP_FILE, settings)
    yield
    wait_for(data, seconds=60)
    for file in (ETCD_BOOTSTRAP_FILE, _CLAIM, _INVITATION):
        host.path(file).unlink(missing_ok=True)


def listed(peers: dict[str, str]) -> str:
    """As etcd's --initial-cluster takes them."""
    return ",".join(f"{name}={url}" for name, url in peers.items())


def _claim_a_place(host: Host) -> dict[str, str]:
    """The initial members' peer URLs, if this disk is one of theirs."""
    member = membership(host)
    marker = _mark(host, f"stores/{member.store}/founded.json", founders=member.peers)
    initial: dict[str, str] = marker["founders"]
    if member.name not in initial:
        raise IdleError(
            f"{member.store} was bootstrapped without {member.name}; `kubespoke etcd roll` joins it"
        )
    if not host.path(_CLAIM).exists():
        host.write(_CLAIM, secrets.token_hex(16))
    claim = host.path(_CLAIM).read_text()
    if _mark(host, _member_marker(member), claim=claim)["claim"] != claim:
        raise _lost_data(member)
    return initial


def _mark(host: Host, key: str, **content: Any) -> dict[str, Any]:
    stored = host.bucket.write_once(key, json.dumps({"format": FORMAT, **content}).encode())
    return read_versioned(stored, FORMAT, key)


def _member_marker(member: Membership) -> str:
    return f"stores/{member.store}/members/{member.name}.json"


def _lost_data(member: Membership) -> IdleError:
    return IdleError(
        f"{member.name} has held data before, and its volume now shows none; "
        "`kubespoke etcd replace` joins it again, and `kubespoke etcd restore` restores a backup"
    )


def membership(host: Host) -> Membership:
    if host.spec.membership is None:
        raise KubespokeError("this host's spec names no etcd member")
    return host.spec.membership


def boot_member(host: Host) -> None:
    """From a volume in any state, to a running etcd or to a journal line that says why not."""
    try:
        if disk.is_unformatted(host):
            # A damaged disk looks blank too, and formatting would end any hope of repair.
            refuse_if_it_held_data(host)
            disk.erase(host)
        disk.open_volume(host)
        host = replace(host, spec=applied_spec(host))
        install(host)
        with bootstrapping(host):
            start_services(host)
    except IdleError as reason:
        # Trying again would change nothing: only an operator can.
        print(f"etcd stays stopped: {reason}")

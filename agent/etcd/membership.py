"""Tasks that change an etcd cluster's members, through the member on this host."""

import re
from typing import Any

from agent.boot.host import Host
from agent.etcd.client import Etcd, EtcdError
from agent.etcd.status import peer
from infra.protocol.etcd import Peer
from infra.waiting import poll

CHANGE_SECONDS = 60
CATCH_UP_SECONDS = 1800
# etcd takes a change only once all voters have been connected for five seconds.
_NOT_YET = ("unhealthy cluster", "not enough started", "in sync with leader", "timed out", "leader")


def add_learner(host: Host, url: str) -> dict[str, Any]:
    """Gives the learner's id, and the peer URLs that it must be told of."""
    _change(host, "add", CHANGE_SECONDS, "Peer URLs already exists", peerURLs=[url], isLearner=True)
    peers = _peers(host)
    [learner] = (each for each in peers if each.url == url)
    return {"id": learner.id, "urls": [each.url for each in peers]}


def promote(host: Host, member_id: str) -> None:
    """Waits until the learner has caught up."""
    _change(host, "promote", CATCH_UP_SECONDS, "only promote a learner member$", ID=_id(member_id))


def remove(host: Host, member_id: str) -> None:
    _change(host, "remove", CHANGE_SECONDS, "member not found", ID=_id(member_id))


def hand_over(host: Host, member_id: str) -> None:
    """Passes the lead on, which is quicker than the election that a stop would cause."""
    try:
        _etcd(host).call("maintenance/transfer-leadership", targetID=_id(member_id), seconds=30)
    except EtcdError as error:
        if "not leader" not in str(error):
            raise


def _change(host: Host, verb: str, seconds: float, done_already: str, **request: Any) -> None:
    for _ in poll(seconds, 0.5):
        try:
            _etcd(host).call(f"cluster/member/{verb}", seconds=30, **request)
            return
        except EtcdError as error:
            refusal = str(error)
        if re.search(done_already, refusal):
            return
        if not any(each in refusal for each in _NOT_YET):
            break
    raise EtcdError(f"cannot {verb} the member: {refusal}")


def _peers(host: Host) -> list[Peer]:
    return list(map(peer, _etcd(host).call("cluster/member/list", linearizable=True)["members"]))


def _etcd(host: Host) -> Etcd:
    return Etcd(host.root, host.address)


def _id(member_id: str) -> str:
    return str(int(member_id, 16))

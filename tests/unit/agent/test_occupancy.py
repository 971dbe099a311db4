import asyncio
import json
import random

from agent.api.jobs.occupancy import Occupants
from infra.protocol.gangs import GANG_LABEL, JOB_LABEL
from infra.protocol.occupancy import decode, encode


def pod(uid, node, phase="Running"):
    container = {
        "args": ["hunter2"],
        "resources": {"limits": {"cpu": "2"}, "requests": {"cpu": "1"}},
    }
    owner = {"kind": "StatefulSet", "uid": "set", "controller": True}
    labels = {JOB_LABEL: "j", GANG_LABEL: "j", "own": "hunter2"}
    return {
        "metadata": {"uid": uid, "namespace": "a", "labels": labels, "ownerReferences": [owner]},
        "spec": {"containers": [container]} | ({"nodeName": node} if node else {}),
        "status": {"phase": phase},
    }


def test_only_a_change_of_who_holds_a_node_is_worth_a_write():
    held = Occupants(changed := asyncio.Event())
    held.reset([pod("1", "n1", "Pending"), pod("2", None), pod("3", "n3", "Failed")])
    [(node, occupant)] = decode(encode(held.by_uid.values()))
    assert (node, occupant.gang, occupant.requests) == ("n1", "j", (("cpu", "1"),))
    assert "hunter2" not in repr(occupant)
    changed.clear()
    held.change(pod("1", "n1"), gone=False)
    assert not changed.is_set()
    held.change(pod("1", "n1", "Succeeded"), gone=False)
    assert changed.is_set()
    assert not held.by_uid


def test_7500_nodes_fit_a_config_map_and_every_host_writes_the_same():
    names = random.Random(1)
    held = Occupants(asyncio.Event())
    held.reset([pod(str(n), f"i-{names.getrandbits(68):017x}") for n in range(7500)])
    data = encode(held.by_uid.values())
    assert data == encode(reversed(held.by_uid.values()))
    assert len(json.dumps(data)) < 128 * 1024
    assert sorted(decode(data)) == sorted(held.by_uid.values())

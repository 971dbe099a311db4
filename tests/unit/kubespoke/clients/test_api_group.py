from dataclasses import replace

import pytest

from infra.errors import KubespokeError
from infra.protocol.host_group import Group, Server
from kubespoke.operations.clients.host_groups import check_settled

WELL = Server(id="i-1", lifecycle="InService", condemned=False, current=True, target="healthy")


def test_a_group_is_settled_when_just_its_planned_servers_are_ready_and_current():
    check_settled(Group(size=1, servers=(WELL,)))


@pytest.mark.parametrize(
    ("servers", "message"),
    [
        ((), "0 of 1 API servers are in service"),
        ((replace(WELL, lifecycle="Pending:Wait", target="unused"),), "i-1: Pending:Wait, unused"),
        ((replace(WELL, target="initial"),), "i-1: InService, initial"),
        ((replace(WELL, condemned=True),), "0 of 1"),
        ((WELL, replace(WELL, id="i-0", current=False)), "i-0: InService, healthy, outdated"),
    ],
)
def test_an_unsettled_group_says_where_each_host_stands(servers, message):
    with pytest.raises(KubespokeError, match=message):
        check_settled(Group(size=1, servers=servers))

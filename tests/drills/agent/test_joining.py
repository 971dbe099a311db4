"""The issuer and its nodes, as they are deployed."""

from tests.drills.pods import ready_nodes
from tests.waiting import eventually


def test_a_terminated_nodes_object_goes_away_and_its_successor_joins(demo):
    lost, *others = [host["id"] for host in demo.hosts(cluster="alpha", role="node")]
    assert ready_nodes(demo, "alpha").keys() == {lost, *others}
    demo.run("fault", "kill", lost)

    def replaced():
        listed = demo.kubectl("alpha", "get", "nodes", "-o=jsonpath={..metadata.name}").split()
        assert lost not in listed
        assert set(others) <= set(listed)
        return len(listed) == len(ready_nodes(demo, "alpha")) == len(others) + 1

    eventually(replaced, seconds=240, interval=3)

"""The issuer and its nodes, as they are deployed."""

from infra.protocol.topology import ZONE_ID_LABEL
from tests.drills.pods import ready_nodes, servers, start_servers, stop_servers
from tests.waiting import eventually


def test_a_deleted_node_registers_again_and_its_pod_runs_on(demo):
    def running():
        [pod] = servers(demo, "alpha")
        return pod["metadata"]["uid"], pod["status"]["containerStatuses"][0]["containerID"]

    def labelled():  # the pool controller adds its label some seconds after a node registers
        node = ready_nodes(demo, "alpha").get(name)
        return node and ZONE_ID_LABEL in node["metadata"]["labels"] and node

    name = next(iter(ready_nodes(demo, "alpha")))
    before = eventually(labelled, seconds=90, interval=1)
    start_servers(demo, "alpha", {"survivor": name})
    pod = running()
    demo.kubectl("alpha", "delete", "node", name)
    after = eventually(labelled, seconds=90, interval=1)
    assert after["metadata"]["uid"] != before["metadata"]["uid"]
    assert after["metadata"]["labels"] == before["metadata"]["labels"]
    assert running() == pod
    stop_servers(demo, "alpha")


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

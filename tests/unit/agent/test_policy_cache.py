import pytest

from agent.api.policy_cache.pods import namespaces_concerned

NAMESPACES = [
    {"metadata": {"name": name, "labels": labels}}
    for name, labels in {"own": {}, "red": {"team": "red"}, "blue": {"team": "blue"}}.items()
]


def term(operator, *values):
    return {"matchExpressions": [{"key": "team", "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(("direction", "side"), [("ingress", "from"), ("egress", "to")])
@pytest.mark.parametrize(
    ("peer", "others"),
    [
        ({"podSelector": {}}, []),
        ({"ipBlock": {"cidr": "10.0.0.0/8"}}, []),
        ({"namespaceSelector": {}}, ["blue", "red"]),
        ({"namespaceSelector": {"matchLabels": {"team": "red"}}}, ["red"]),
        ({"namespaceSelector": term("In", "blue", "green")}, ["blue"]),
        ({"namespaceSelector": term("NotIn", "blue")}, ["red"]),
        ({"namespaceSelector": term("Exists")}, ["blue", "red"]),
        ({"namespaceSelector": term("DoesNotExist")}, []),
    ],
)
def test_a_policy_concerns_its_own_namespace_and_those_that_it_selects(
    direction, side, peer, others
):
    policy = {"metadata": {"namespace": "own"}, "spec": {direction: [{}, {side: [peer]}]}}
    assert namespaces_concerned([policy], NAMESPACES) == sorted(["own", *others])

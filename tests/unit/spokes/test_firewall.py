from tests.fleets import edited
from tests.unit.mocks import deploy

FROM_MONITOR = {
    *(("alpha-api", port) for port in (6080, 6443, 9441, 9443, 9444, 9445, 10257, 10259)),
    *(("alpha-etcd", port) for port in (2379, 2381, 9441, 9443)),
    *(("alpha-events-etcd", port) for port in (2379, 2381, 9443)),
    *(("alpha-node", port) for port in (9100, 9400, 10250)),
    ("alpha-balancer", 8443),
}
LUSTRE = {
    (f"alpha-{one}", f"alpha-{other}", port)
    for one, other in (("node", "lustre"), ("lustre", "node"), ("lustre", "lustre"))
    for port in (988, (1018, 1023))
}


def from_people(cidr):
    return {
        ("alpha-monitor", cidr, 9090),
        ("alpha-monitor", cidr, 9440),
        ("alpha-balancer", cidr, 443),
        ("alpha-balancer", cidr, 8443),
        ("alpha-api", cidr, 9440),
        ("alpha-etcd", cidr, 9440),
        ("alpha-events-etcd", cidr, 9440),
        ("alpha-node", cidr, "all"),
    }


def rules(stack, kind):
    def end(rule):
        return rule.inputs.get("cidrIpv4") or stack.by_id(rule["referencedSecurityGroupId"]).name

    def port(rule):
        if rule["ipProtocol"] == "-1" and not {"fromPort", "toPort"} & rule.inputs.keys():
            return "all"
        assert rule["ipProtocol"] == "tcp"
        first, last = rule["fromPort"], rule["toPort"]
        return first if first == last else (first, last)

    return {(stack.by_id(r["securityGroupId"]).name, end(r), port(r)) for r in stack.of(kind)}


def test_only_these_connections_may_come_in(alpha):
    assert rules(alpha, "vpc.SecurityGroupIngressRule") == {
        *from_people("10.0.0.0/20"),
        ("alpha-balancer", "alpha-node", 443),
        ("alpha-balancer", "alpha-node", 8443),
        ("alpha-api", "alpha-node", 6443),
        ("alpha-node", "alpha-api", "all"),
        ("alpha-node", "alpha-node", "all"),
        ("alpha-api", "alpha-balancer", 8443),
        ("alpha-api", "alpha-balancer", 6443),
        ("alpha-api", "alpha-balancer", 6080),
        ("alpha-etcd", "alpha-api", 2379),
        ("alpha-etcd", "alpha-etcd", 2379),
        ("alpha-etcd", "alpha-etcd", 2380),
        ("alpha-events-etcd", "alpha-api", 2379),
        ("alpha-events-etcd", "alpha-events-etcd", 2379),
        ("alpha-events-etcd", "alpha-events-etcd", 2380),
        *((target, "alpha-monitor", port) for target, port in FROM_MONITOR),
        *LUSTRE,
    }


def test_an_office_reaches_what_the_hub_does_and_nothing_new_leads_out(tmp_path, alpha):
    stack = deploy("alpha", edited(tmp_path, {"hub.office_cidrs": ["10.8.0.0/16", "10.9.0.0/24"]}))
    inward, outward = "vpc.SecurityGroupIngressRule", "vpc.SecurityGroupEgressRule"
    added = rules(stack, inward) - rules(alpha, inward)
    assert added == from_people("10.8.0.0/16") | from_people("10.9.0.0/24")
    assert rules(stack, outward) == rules(alpha, outward)


def test_only_these_connections_may_go_out(alpha):
    assert rules(alpha, "vpc.SecurityGroupEgressRule") == {
        ("alpha-node", "alpha-balancer", 443),
        ("alpha-node", "alpha-balancer", 8443),
        ("alpha-node", "alpha-api", 6443),
        ("alpha-node", "alpha-node", "all"),
        ("alpha-node", "0.0.0.0/0", "all"),
        ("alpha-api", "alpha-node", "all"),
        ("alpha-balancer", "alpha-api", 6443),
        ("alpha-balancer", "alpha-api", 6080),
        ("alpha-balancer", "alpha-api", 8443),
        ("alpha-api", "alpha-etcd", 2379),
        ("alpha-api", "alpha-events-etcd", 2379),
        ("alpha-api", "0.0.0.0/0", 443),
        ("alpha-etcd", "alpha-etcd", 2379),
        ("alpha-etcd", "alpha-etcd", 2380),
        ("alpha-etcd", "0.0.0.0/0", 443),
        ("alpha-events-etcd", "alpha-events-etcd", 2379),
        ("alpha-events-etcd", "alpha-events-etcd", 2380),
        ("alpha-events-etcd", "0.0.0.0/0", 443),
        ("alpha-monitor", "0.0.0.0/0", 443),
        *(("alpha-monitor", target, port) for target, port in FROM_MONITOR),
        *LUSTRE,
    }

def rules(stack, kind):
    def end(rule):
        return rule.inputs.get("cidrIpv4") or stack.by_id(rule["referencedSecurityGroupId"]).name

    assert all(r["ipProtocol"] == "tcp" and r["fromPort"] == r["toPort"] for r in stack.of(kind))
    return {(stack.by_id(r["securityGroupId"]).name, end(r), r["toPort"]) for r in stack.of(kind)}


def test_only_these_connections_may_come_in(alpha):
    assert rules(alpha, "vpc.SecurityGroupIngressRule") == {
        ("alpha-balancer", "10.0.0.0/20", 443),
        ("alpha-api", "alpha-balancer", 6443),
        ("alpha-api", "alpha-balancer", 6080),
        ("alpha-etcd", "alpha-api", 2379),
        ("alpha-etcd", "alpha-etcd", 2380),
        ("alpha-events-etcd", "alpha-api", 2379),
        ("alpha-events-etcd", "alpha-events-etcd", 2380),
    }


def test_only_these_connections_may_go_out(alpha):
    assert rules(alpha, "vpc.SecurityGroupEgressRule") == {
        ("alpha-balancer", "alpha-api", 6443),
        ("alpha-balancer", "alpha-api", 6080),
        ("alpha-api", "alpha-etcd", 2379),
        ("alpha-api", "alpha-events-etcd", 2379),
        ("alpha-api", "0.0.0.0/0", 443),
        ("alpha-etcd", "alpha-etcd", 2380),
        ("alpha-etcd", "0.0.0.0/0", 443),
        ("alpha-events-etcd", "alpha-events-etcd", 2380),
        ("alpha-events-etcd", "0.0.0.0/0", 443),
    }

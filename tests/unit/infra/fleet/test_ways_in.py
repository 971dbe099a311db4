import pytest

from infra.plan.cluster import plan_cluster
from infra.plan.hub import plan_hub

VPN = "vpn_cidr: 10.2.0.0/22"
IAM = "arn:aws:iam::012345678901"
SAML = f"{VPN}, saml_provider: '{IAM}:saml-provider/Company'"


def test_only_the_vpn_needs_a_range_for_clients(file):
    problem = file.edit(f", {VPN}", "").problem()
    assert problem == "fleet.yaml:4 hub.vpn_cidr: is missing; add it, or write `vpn: false`"
    assert plan_hub(file.edit("10.0.0.0/20", "10.0.0.0/20, vpn: off").load()).vpn is None


@pytest.mark.parametrize(
    ("offices", "message"),
    [
        ("[10.0.8.0/24]", "10.0.8.0/24 overlaps hub.cidr (10.0.0.0/20)"),
        ("[10.2.0.0/16]", "10.2.0.0/16 overlaps hub.vpn_cidr (10.2.0.0/22)"),
        ("[10.100.0.0/16]", "10.100.0.0/16 overlaps spokes_cidr (10.64.0.0/10)"),
        ("[172.20.1.0/24]", "172.20.1.0/24 overlaps clusters.alpha.service_cidr (172.20.0.0/16)"),
        ("[10.8.0.0/16, 10.8.0.0/16]", "10.8.0.0/16 overlaps hub.office_cidrs (10.8.0.0/16)"),
        ("[0.0.0.0/0]", "0.0.0.0/0 is too large"),
        ("10.8.0.0/16", "10.8.0.0/16 is not a list"),
        (str([f"10.8.{i}.0/24" for i in range(17)]), "has 17 CIDRs"),
    ],
)
def test_a_bad_office_range_is_named_with_its_cause(file, offices, message):
    problem = file.edit(VPN, f"{VPN}, office_cidrs: {offices}").problem()
    assert problem.startswith(f"fleet.yaml:4 hub.office_cidrs: {message}")


def test_vpn_groups_need_a_saml_provider_and_rest_while_the_vpn_is_off(file):
    problem = file.default("vpn_groups: [b, Domain Users, b]").problem()
    assert problem.startswith("fleet.yaml:9 defaults.vpn_groups: has no effect")
    assert plan_cluster(file.edit(VPN, SAML).load(), "beta").vpn_groups == ("Domain Users", "b")
    assert plan_cluster(file.edit(VPN, f"{VPN}, vpn: false").load(), "beta").vpn_groups == ()


def test_a_bad_saml_provider_is_one_mistake(file):
    file.default("vpn_groups: [a]").edit(VPN, f"{VPN}, saml_provider: Company")
    assert "Company is not an IAM SAML provider's ARN" in file.problem()


def test_access_merges_with_the_defaults_entry_by_entry_and_is_sorted(file):
    file.default(f"access: {{'{IAM}:user/ada': [a], '{IAM}:role/Admin': ['system:masters']}}")
    file.beta(f"access: {{'{IAM}:user/ada': [z, Y, z], '{IAM}:role/a/b/Vision': [v]}}")
    assert list(plan_cluster(file.load(), "beta").access.items()) == [
        (f"{IAM}:role/Admin", ("system:masters",)),
        (f"{IAM}:role/a/b/Vision", ("v",)),
        (f"{IAM}:user/ada", ("Y", "z")),
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("Admin: [a]", "Admin is not an IAM role's or user's ARN"),
        (f"{IAM}:root: [a]", "is not an IAM role's or user's ARN"),
        (f"{IAM}:role/*: [a]", "is not an IAM role's or user's ARN"),
        ("arn:aws:iam::123:role/Admin: [a]", "is not an IAM role's or user's ARN"),
        ("arn:aws:sts::012345678901:assumed-role/Admin/ada: [a]", f"the role, {IAM}:role/Admin"),
        (f"{IAM}:role/Admin: []", "has no groups"),
        (f"{IAM}:role/Admin: admins", "admins is not a list"),
        (f"{IAM}:role/Admin: ['']", "'' is not a group's name"),
        (f"{IAM}:role/Admin: [{'g' * 65}]", "is too long for a certificate"),
        (f"{IAM}:role/Admin: [{'é' * 33}]", "is too long for a certificate"),
        (f"{IAM}:role/Admin: ['system:nodes']", "system:nodes belongs to Kubernetes' own parts"),
    ],
)
def test_a_bad_access_entry_is_named_with_its_cause(file, entry, message):
    problem = file.beta("access:").beta(f"  {entry}").problem()
    assert problem.startswith("fleet.yaml:19 clusters.beta.access.")
    assert message in problem


def test_one_role_may_not_be_listed_under_two_paths(file):
    file.default(f"access: {{'{IAM}:role/Admin': [a], '{IAM}:user/Admin': [a]}}").load()
    problem = file.beta(f"access: {{'{IAM}:role/ops/admin': [b]}}").problem()
    assert problem.endswith("role/ops/admin has the account and name of line 9; keep one")

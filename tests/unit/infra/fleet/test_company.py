import pytest

from infra.plan.cluster import plan_cluster

KEY = "key/11111111-2222-3333-4444-555555555555"


def at_the_top(file, line):
    return file.edit("spokes_cidr:", f"{line}\nspokes_cidr:")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (f"kms_key: arn:aws-us-gov:kms:us-east-1:123456789012:{KEY}", "begin with arn:aws:"),
        (f"kms_key: arn:aws:kms:eu-west-1:123456789012:{KEY}", "name one in us-east-1"),
        ("kms_key: alias/ml", "`aws kms describe-key`"),
        (
            "iam: {permissions_boundary: 'arn:aws-cn:iam::123456789012:policy/B'}",
            "partition aws-cn",
        ),
        ("iam: {permissions_boundary: Boundary}", "a managed policy's ARN"),
        ("iam: {path: ml}", "write one such as /ml/"),
        ("iam: {path: /aws-service-role/}", "AWS reserves"),
        ("permissions_boundary: B", "it belongs under iam"),
        ("tags: {Owner: a, owner: b}", "is the same key as Owner"),
        (f"tags: {{{', '.join(f'k{n}: v' for n in range(36))}}}", "keep at most 35"),
    ],
)
def test_a_bad_rule_is_told_its_right_form(file, line, said):
    assert said in at_the_top(file, line).problem()


def test_any_arn_of_another_partition_is_refused(file):
    problem = file.beta("access: {'arn:aws-us-gov:iam::123456789012:role/A': [ml]}").problem()
    assert "begin with arn:aws:" in problem


def test_tags_are_read_as_typed_and_the_nearer_one_wins(file):
    at_the_top(file, "tags: {Cost: 0071, On: yes, Team: a, Équipe: ''}").beta("tags: {Team: b}")
    tags = plan_cluster(file.load(), "beta").rules.tags
    assert tags == {"Cost": "0071", "On": "yes", "Team": "b", "Équipe": ""}

import json

import pytest

from sandbox.cloud.iam.policy import ANONYMOUS, UNKNOWN, Caller, Need, why_denied

ROLE = "arn:aws:iam::111111111111:role/r"
CONTEXT = {"aws:requestedregion": "us-east-1", "s3:prefix": None, "aws:resourcetag/": None}
READ = Need("s3:GetObject", "arn:aws:s3:::b/a/key", CONTEXT)
ALL = {"Effect": "Allow", "Action": "*", "Resource": "*"}
DENY = ALL | {"Effect": "Deny"}


def policy(*statements):
    return json.dumps({"Statement": list(statements)})


def caller(*statements, **more):
    return Caller(
        name="r",
        principals=[("AWS", ROLE)],
        account="111111111111",
        policies=[policy(*statements)],
        context={"aws:userid": "a"},
        **more,
    )


@pytest.mark.parametrize(
    ("change", "allowed"),
    [
        ({"Action": "S3:get*"}, True),
        ({"Action": ["s3:PutObject", "s3:Get"]}, False),
        ({"Resource": "arn:aws:s3:::b/?/*"}, True),
        ({"Resource": "arn:aws:s3:::B/*"}, False),
        ({"Resource": "arn:aws:s3:::b/[a]/key"}, False),
        ({"Resource": "arn:aws:s3:::b"}, False),
        ({"Resource": "arn:aws:s3:::b/${aws:userid}/*"}, True),
        ({"Resource": "arn:aws:s3:::b/${s3:prefix}*"}, False),
        ({"Condition": {"StringEquals": {"aws:RequestedRegion": ["x", "us-east-1"]}}}, True),
        ({"Condition": {"StringEquals": {"aws:RequestedRegion": "us-*"}}}, False),
        ({"Condition": {"StringLike": {"aws:RequestedRegion": "us-*", "s3:prefix": "*"}}}, False),
        ({"Condition": {"StringNotLike": {"aws:RequestedRegion": ["eu-*", "us-*"]}}}, False),
        ({"Condition": {"StringNotEquals": {"aws:ResourceTag/team": "x"}}}, True),
        ({"Condition": {"StringEqualsIfExists": {"s3:prefix": "x"}}}, True),
        ({"Condition": {"Null": {"s3:prefix": "false"}}}, False),
        ({"Condition": {"Null": {"s3:prefix": True}}}, True),
    ],
)
def test_a_statement_allows_just_what_it_matches(change, allowed):
    assert (why_denied(caller(ALL | change), READ) is None) == allowed


def test_a_deny_wins_and_may_be_of_all_other_actions():
    others = {"Effect": "Deny", "NotAction": "s3:Get*", "Resource": "*"}
    assert why_denied(caller(ALL, others), READ) is None
    assert "explicit deny" in why_denied(caller(ALL, others), Need("s3:PutObject"))


@pytest.mark.parametrize(
    ("change", "need", "named"),
    [
        ({"Condition": {"IpAddress": {"aws:userid": "a"}}}, READ, "operator IpAddress"),
        ({"Condition": {"Null": {"aws:SourceVpc": "true"}}}, READ, "key aws:SourceVpc"),
        ({"Resource": "arn:aws:kms:*"}, Need("kms:Decrypt", UNKNOWN), "which resource"),
        ({"Action": "s3:Get*"}, Need(f"s3:{UNKNOWN}"), "which action"),
    ],
)
def test_what_is_not_understood_denies_whichever_way_it_is_used(change, need, named):
    assert why_denied(caller(ALL), need) is None
    for holder in (caller(ALL | change), caller(ALL, DENY | change)):
        assert named in why_denied(holder, need).partition("does not understand")[2]


def test_a_limit_grants_nothing_and_must_agree():
    assert why_denied(caller(limits=[policy(ALL)]), READ)
    assert why_denied(caller(ALL, limits=[policy(ALL | {"Action": "ec2:*"})]), READ)
    assert why_denied(caller(ALL, limits=[policy(ALL)]), READ) is None


@pytest.mark.parametrize(
    ("principal", "with_own_grant", "without", "anonymous"),
    [
        ("*", True, True, True),
        ({"AWS": ROLE}, True, True, False),
        ({"AWS": "arn:aws:iam::111111111111:root"}, True, False, False),
        ({"Service": "ec2.amazonaws.com"}, False, False, False),
    ],
)
def test_a_trust_policy_names_who_may(principal, with_own_grant, without, anonymous):
    need = Need("sts:AssumeRole", ROLE, {}, policy(ALL | {"Principal": principal}), is_trust=True)
    verdicts = [not why_denied(each, need) for each in (caller(ALL), caller(), ANONYMOUS)]
    assert verdicts == [with_own_grant, without, anonymous]

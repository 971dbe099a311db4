import re
from dataclasses import replace

import pytest

from sandbox.plugins.aws.catalog import Type
from sandbox.plugins.aws.naming import has_fixed_name, with_name
from sandbox.plugins.aws.schema import object_shape
from sandbox.plugins.aws.values import PropertyError


def test_a_name_is_made_once_and_anew_for_a_replacement(host):
    first = with_name(host, "api", {}, {}, b"one")
    assert re.fullmatch("api-[0-9a-f]{7}", first["name"])
    assert with_name(host, "api", {}, {}, b"one") == first
    assert with_name(host, "api", first, {}, b"two") == first
    assert with_name(host, "api", {}, {}, b"two")["name"] != first["name"]
    assert not has_fixed_name(host, first)


def test_a_given_name_is_fixed_until_it_is_taken_away(host):
    given = with_name(host, "api", {}, {"name": "mine"}, b"one")
    assert given["name"] == "mine"
    assert has_fixed_name(host, given)
    assert with_name(host, "api", given, {}, b"two")["name"].startswith("api-")


def test_a_prefix_leaves_the_name_to_the_provider(host):
    assert "name" not in with_name(host, "api", {}, {"namePrefix": "p"}, b"one")


def test_a_buckets_name_is_in_lower_case():
    bucket = Type(name="aws_s3_bucket", shape=object_shape({"bucket": {"type": "string"}}, {}))
    assert with_name(bucket, "Logs", {}, {}, b"one")["bucket"].startswith("logs-")


def test_a_balancers_name_must_leave_room_for_the_suffix(host):
    balancer = replace(host, name="aws_lb")
    assert len(with_name(balancer, "x" * 24, {}, {}, b"one")["name"]) == 32
    with pytest.raises(PropertyError, match="over 32 characters"):
        with_name(balancer, "x" * 25, {}, {}, b"one")

import pytest

from sandbox.plugins.aws.diff import changes, with_drift
from sandbox.plugins.properties import UNKNOWN, format_path

STATE = {
    "id": "h-1",
    "arn": "arn:h-1",
    "imageId": "old",
    "public": False,
    "tags": {"a": "1", "b": "1"},
    "rootDisk": {"sizeGb": 8, "volumeId": "v"},
    "policies": [{"port": 1}, {"port": 2}],
}


@pytest.fixture
def diff(host):
    def summary(inputs, computed=(), forced=()):
        found = changes(host.shape, STATE, STATE | inputs | dict(computed), inputs, forced)
        return {format_path(item.path): item.kind + "!" * item.replaces for item in found}

    return summary


def test_the_order_of_a_set_is_no_change(diff):
    assert diff({"policies": [{"port": 2}, {"port": 1}]}) == {}


def test_each_change_has_its_own_path_and_kind(diff):
    inputs = {"tags": {"a": "2", "c": "1"}, "policies": [{"port": 1}]}
    assert diff(inputs) == {
        "tags.a": "UPDATE",
        "tags.b": "DELETE",
        "tags.c": "ADD",
        "policies": "UPDATE",
    }


def test_a_replacement_names_its_cause_and_not_what_is_computed_anew(diff):
    recomputed = {
        "id": UNKNOWN,
        "arn": UNKNOWN,
        "public": None,
        "rootDisk": {"sizeGb": 9, "volumeId": UNKNOWN},
    }
    inputs = {"imageId": "new", "rootDisk": {"sizeGb": 9}}
    assert diff(inputs, recomputed, forced=[("imageId",), ("id",)]) == {
        "imageId": "UPDATE!",
        "rootDisk.sizeGb": "UPDATE",
    }


def test_an_unknown_input_may_replace(diff):
    assert diff({"rootDisk": UNKNOWN}, forced=[("rootDisk", "sizeGb")]) == {"rootDisk": "UPDATE!"}


def test_a_forced_path_that_did_not_change_replaces_nothing(diff):
    assert diff({"public": True}, forced=[("imageId",)]) == {"public": "UPDATE"}


def test_a_change_to_computed_values_alone_is_still_an_update(diff):
    assert diff({}, {"arn": UNKNOWN}) == {"arn": "UPDATE"}


def test_drift_reaches_only_the_inputs_that_were_given(host):
    now = STATE | {"public": True, "rootDisk": {"sizeGb": 9, "volumeId": "w"}}
    inputs = {"imageId": "old", "rootDisk": {"sizeGb": 8}}
    assert with_drift(host.shape, inputs, STATE, now) == {
        "imageId": "old",
        "rootDisk": {"sizeGb": 9},
    }

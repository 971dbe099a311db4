import json

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from infra.fleet import FleetError, load_fleet
from infra.fleet.schema import editor_schema
from kubespoke.operations.init import init_project
from tests.fleets import DEMO, EVERY_POOL_OPTION, ROOT, edited

SCHEMA = json.loads(editor_schema())


def underlined(path):
    errors = Draft202012Validator(SCHEMA).iter_errors(YAML(typ="safe", pure=True).load(path))
    return [".".join(map(str, error.absolute_path)) for error in errors]


def test_it_is_a_schema_and_explains_keys_in_plain_text():
    Draft202012Validator.check_schema(SCHEMA)
    wave = SCHEMA["$defs"]["Cluster"]["properties"]["wave"]
    assert (wave["description"], wave["default"]) == ("The order of a rollout.", 1)


def test_the_samples_and_a_new_project_pass(tmp_path):
    init_project(tmp_path)
    for path in (DEMO, *ROOT.glob("examples/*.yaml"), tmp_path / "fleet.yaml"):
        assert underlined(path) == [], path


@pytest.mark.parametrize(
    "edits",
    [
        {"clusters.beta.pools.gpu": EVERY_POOL_OPTION},
        {"account": 123456789012, "name": 7},
        {"defaults.control_plane.api_server_flags": {"v": 2, "watch-cache": True}},
        {"defaults.cache.resources": {"pods": "all", "configmaps": ["default"]}},
        {"defaults.groups": {"vision": None}, "defaults.monitor": {"receivers": None}},
        {"defaults.pools.work.max": 4, "clusters.beta.pools.work.max": None},
        {"defaults.monitor.receivers.chat.slack_configs": [{"api_url": {"secret": "slack"}}]},
    ],
)
def test_what_the_loader_takes_is_not_underlined(tmp_path, edits):
    load_fleet(path := edited(tmp_path, edits))
    assert underlined(path) == []


@pytest.mark.parametrize(
    ("key", "value", "where"),
    [
        ("clusters.beta.max_node", 1, "clusters.beta"),
        ("clusters.beta.max_nodes", 0, None),
        ("clusters.beta.pools.work.spot", "perhaps", None),
        ("defaults.binaries", "latest", None),
        ("defaults.monitor.thresholds.heap_percent", 101, None),
        ("region", ["us-east-1"], None),
        ("hub.cidr", None, "hub"),
    ],
)
def test_a_mistake_is_underlined_and_refused(tmp_path, key, value, where):
    path = edited(tmp_path, {key: value})
    assert underlined(path) == [where or key]
    with pytest.raises(FleetError):
        load_fleet(path)

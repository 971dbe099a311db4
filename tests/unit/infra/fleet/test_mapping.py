"""A fleet that is given as Python values."""

from ipaddress import IPv4Network
from types import MappingProxyType

import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML

from infra.fleet import Fleet, FleetError, load_fleet
from tests.fleets import DEMO, EVERY_POOL_OPTION, edited


@pytest.fixture
def mapping():
    return YAML(typ="safe", pure=True).load(DEMO)


@pytest.mark.parametrize("load", [load_fleet, Fleet.model_validate, lambda keys: Fleet(**keys)])
def test_python_values_give_what_the_file_gives(tmp_path, mapping, load):
    edits = {
        "clusters.beta.pools.gpu": EVERY_POOL_OPTION,
        "defaults.control_plane.api_server_flags": {"v": 2, "watch-cache": True},
        "defaults.monitor.thresholds.backup_intervals": 1.5,
    }
    mapping = YAML(typ="safe", pure=True).load(file := edited(tmp_path, edits))
    mapping["zones"] = tuple(mapping["zones"])
    mapping["spokes_cidr"] = IPv4Network(mapping["spokes_cidr"])
    assert load(MappingProxyType(mapping)) == load_fleet(str(file))


def test_a_fleet_is_built_from_the_sections_of_another(tmp_path):
    fleet = load_fleet(edited(tmp_path, {"defaults.cache.resources": {"pods": "all"}}))
    assert Fleet(**{key: value for key, value in fleet if value is not None}) == fleet


def test_overlapping_clusters_are_refused_by_field(mapping):
    mapping["clusters"]["beta"] = {"cidr": "10.64.0.0/16", "max_nodes": 10}
    problem = "<fleet> clusters.beta.cidr: 10.64.0.0/16 overlaps clusters.alpha.cidr"
    with pytest.raises(FleetError, match=f"^{problem}"):
        load_fleet(mapping)
    with pytest.raises(ValidationError, match=problem):
        Fleet.model_validate(mapping)


def test_a_value_that_no_file_could_hold_is_named(mapping):
    mapping["hub"]["office_cidrs"] = {"192.168.0.0/24"}
    with pytest.raises(FleetError, match=r"^<fleet> hub.office_cidrs: has the type set;"):
        load_fleet(mapping)


def test_a_mapping_that_holds_itself_is_refused(mapping):
    mapping["hub"] = mapping
    with pytest.raises(FleetError, match="nests more than 20 levels"):
        load_fleet(mapping)

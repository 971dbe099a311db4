import contextlib
import re

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from infra.fleet import FleetError


def test_defaults_merge_key_by_key_and_a_clusters_own_value_wins(file):
    file.default("control_plane: {api_servers: 2, api_server_flags: {v: 2, event-ttl: 1h}}")
    file.beta("control_plane: {etcd_members: 1, api_server_flags: {--Event_TTL: 1.50h}}")
    alpha, beta = (cluster.control_plane for cluster in file.load().clusters.values())
    assert (alpha.api_servers, alpha.etcd_members) == (2, None)
    assert (beta.api_servers, beta.etcd_members) == (2, 1)
    assert alpha.api_server_flags == {"v": "2", "event-ttl": "1h"}
    assert beta.api_server_flags == {"v": "2", "event-ttl": "1.50h"}


def test_unset_keys_take_their_documented_defaults(file):
    beta = file.beta("pools:").beta("control_plane:").load().clusters["beta"]
    assert (beta.binaries, beta.timers, beta.nat, beta.wave) == ("upstream", "safe", "per-zone", 1)
    assert (beta.gang_scheduling, str(beta.service_cidr), beta.pools) == (True, "172.20.0.0/16", {})


def test_ids_and_choices_may_be_in_any_letter_case(file):
    clean = file.beta("timers: fast").load()
    file.text = re.sub(r"us-east-1\w?|ami-\w+|m7i\.\w+|fast", lambda m: m[0].upper(), file.text)
    assert file.load() == clean


def test_yaml_retypes_nothing(file):
    file.edit("beta:", "007:").edit("name: research", "name: no")
    fleet = file.beta("wave: 010").beta("gang_scheduling: No").load()
    cluster = fleet.clusters["007"]
    assert (fleet.name, cluster.wave, cluster.gang_scheduling) == ("no", 10, False)


def test_problems_of_every_kind_come_in_one_report_in_file_order(file):
    file.edit('"1.34.3"', "1.30").edit("10.65.0.0/16", "10.64.128.0/17").edit("min: 2", "min: 9")
    assert file.edit("max_nodes: 10", "max_node: 10").problems() == [
        "fleet.yaml:7 defaults.kubernetes: 1.30 is not a full Kubernetes version; "
        "write all three parts, as in 1.34.3",
        "fleet.yaml:14 clusters.alpha.pools.work.min: 9 is above max (8); lower it",
        "fleet.yaml:16 clusters.beta.cidr: 10.64.128.0/17 overlaps clusters.alpha.cidr "
        "(10.64.0.0/16); 10.65.0.0/17 is free",
        "fleet.yaml:17 clusters.beta.max_node: max_node is not a known key here; "
        "did you mean max_nodes?",
    ]


def test_a_bad_value_is_blamed_once_at_its_anchor(file):
    file.edit("work: {instance_type: m7i.xlarge", "work: &work {instance_type: big")
    file.beta("pools: {work: {<<: *work, cidr: 10.65.16.0/22}}")
    assert file.problem().startswith("fleet.yaml:14 clusters.alpha.pools.work.instance_type: big ")


def test_a_bad_default_is_found_though_every_cluster_overrides_it(file):
    file.default("wave: first").edit("max_nodes: 500", "max_nodes: 500\n    wave: 1")
    assert file.beta("wave: 2").problem().startswith("fleet.yaml:9 defaults.wave: first ")


def test_a_missing_key_is_blamed_on_its_section(file):
    file.edit("    cidr: 10.65.0.0/16\n", "")
    assert file.problem() == "fleet.yaml:15 clusters.beta.cidr: is missing; add it"


def test_a_newer_format_is_refused_without_other_noise(file):
    assert file.edit("name:", "format: 2\nnovelty: 1\nname:").problem() == (
        "fleet.yaml:1 format: 2 is newer than this kubespoke, which reads format 1; "
        "upgrade kubespoke"
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("wave: 1e3", "1e3 is not a plain whole number"),
        ("wave: -1", "-1 is out of range; write 0 to 1000"),
        ("wave: [1]", "is not a single value"),
        ("wave:", "has no value"),
        ("control_plane: {api_servers: }", "has no value"),
        ("control_plane: 3", "3 is not a mapping"),
        ("kubernetes: 1.31.9", "1.31.9 is too old; use 1.32.0 or later"),
        ("image: debian-12", "debian-12 is not an AMI id"),
        ("timers: quick", "quick is not a choice; write safe or fast"),
        ("etcd_members: 3", "it belongs under a cluster's control_plane"),
        ("colour: red", "the keys are cidr, max_nodes, wave"),
        ("control_plane: {etcd_members: 4}", "no more failures than 3; use 3 or 5"),
        ("control_plane: {events_etcd_members: 2}", "2 is even"),
        ("control_plane: {etcd_zones: us-east-1a}", "us-east-1a is not a list"),
        ("control_plane: {api_server_flags: {--etcd_servers: x}}", "that kubespoke manages"),
        ("control_plane: {api_server_flags: {v=2: x}}", "v=2 is not a flag's name"),
        ("control_plane: {api_server_flags: {v: 1, --v: 2}}", "--v is repeated from line 18"),
        ('control_plane: {api_server_flags: {v: "2\\nx"}}', "'2\\nx' holds a line break"),
    ],
)
def test_a_bad_value_gets_its_line_cause_and_fix(file, line, message):
    problem = file.beta(line).problem()
    assert problem.startswith("fleet.yaml:18 clusters.beta.")
    assert message in problem


JUNK = [
    "",
    "~",
    "[]",
    "{}",
    "[[x]]",
    "{x: y}",
    "*a",
    "&a",
    "<<",
    "0",
    "defaults",
    "'",
    "10.0.0.0/8",
]


@seed(1)
@settings(deadline=None, max_examples=200, suppress_health_check=list(HealthCheck))
@given(edits=st.dictionaries(st.integers(0, 999), st.sampled_from(JUNK), min_size=1, max_size=3))
def test_no_mangled_file_causes_a_traceback(file, edits):
    parts = re.split(r"([\w./-]+)", file.text)
    for position, junk in edits.items():
        parts[1 + 2 * (position % (len(parts) // 2))] = junk
    with contextlib.suppress(FleetError):
        file.load("".join(parts).encode())

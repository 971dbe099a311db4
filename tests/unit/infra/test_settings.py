import pytest

from infra.fleet.settings import settings_of
from tests.fleets import DEMO, EVERY_POOL_OPTION, LARGE, edited, plan_of


def test_a_stack_exports_settings_that_give_its_plan_again(tmp_path, alpha):
    (copy := tmp_path / "copy.yaml").write_text(alpha.outputs["settings"])
    assert plan_of("alpha", copy) == plan_of("alpha")


@pytest.mark.parametrize("cluster", ["beta", "frontier"])
def test_every_value_survives_as_it_was_typed(tmp_path, cluster):
    edits = {
        "account": "012345678901",
        "clusters.beta.pools.gpu": EVERY_POOL_OPTION,
        "defaults.control_plane.api_server_flags": {"event_ttl": "1h", "v": "1.30"},
        "clusters.beta.control_plane.api_server_flags": {"--event-ttl": '"é" \\n # 😀 null'},
    }
    source = edited(tmp_path, edits) if cluster == "beta" else LARGE
    (copy := tmp_path / "copy.yaml").write_text(settings_of(source.read_text(), cluster))
    assert plan_of(cluster, copy) == plan_of(cluster, source)


def test_another_cluster_and_the_waves_do_not_show_in_them(tmp_path):
    before = settings_of(edited(tmp_path, {}).read_text(), "alpha")
    other = edited(tmp_path, {"clusters.beta": None, "clusters.alpha.wave": 7}, DEMO)
    assert settings_of(other.read_text(), "alpha") == before


def test_a_stack_that_is_run_on_its_settings_exports_the_same():
    once = settings_of(DEMO.read_text(), "alpha")
    assert settings_of(once, "alpha") == once

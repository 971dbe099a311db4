import pytest

from control_plane.issuer_spec import ISSUER
from control_plane.specs import render_specs
from infra.plan.api_flags import OWNED_API_SERVER_FLAGS
from infra.plan.timers import TIMERS
from tests.fleets import LARGE, edited, plan_of


def server(plan):
    specs, _ = render_specs(plan, "012345678901")
    return specs["api"].units["kube-apiserver"]


def test_every_flag_that_we_set_is_refused_in_the_fleet_file():
    unit = server(plan_of("alpha"))
    ours = {*unit.flags, *unit.address_flags}
    only_refused = {"anonymous-auth", "authorization-config", "bind-address", "etcd-prefix"}
    assert ours | only_refused == OWNED_API_SERVER_FLAGS


def test_extra_flags_are_passed_as_typed(tmp_path):
    flags = {"clusters.alpha.control_plane.api_server_flags": {"event-ttl": "2h"}}
    assert "--event-ttl=2h" in server(plan_of("alpha", edited(tmp_path, flags))).arguments("x")


def test_a_7500_node_server_may_use_most_of_its_host():
    assert server(plan_of("frontier", LARGE)).environment == {"GOMEMLIMIT": "196608MiB"}


def test_the_issuer_lets_all_that_its_rate_admits_wait_for_sts():
    specs, _ = render_specs(plan_of("alpha"), "012345678901")
    flags = specs["api"].units[ISSUER].flags
    assert int(flags["concurrency"]) >= int(flags["rate"]) == 1000


@pytest.mark.parametrize("timers", TIMERS)
def test_the_balancer_notices_then_the_server_stops_then_systemd_may_kill_it(tmp_path, timers):
    unit = server(plan_of("alpha", edited(tmp_path, {"defaults.timers": timers})))
    delay = int(unit.flags["shutdown-delay-duration"].removesuffix("s"))
    probe = TIMERS[timers]
    assert probe.probe_interval * probe.probe_threshold + probe.probe_timeout < delay
    assert delay + 60 < unit.stop_seconds


@pytest.mark.parametrize("timers", TIMERS.values(), ids=TIMERS)
def test_a_successor_is_in_the_balancer_before_its_warm_up_ends_or_a_healer_blames_it(timers):
    assert timers.probe_detection < timers.warm_up <= timers.heal_threshold
    # A longer gap between two looks would restart the healer's clocks at each.
    slowest_look = timers.heal_interval + 4 * timers.probe_timeout
    assert slowest_look < timers.heal_threshold < timers.launch_timeout

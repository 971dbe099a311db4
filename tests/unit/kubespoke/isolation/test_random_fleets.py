"""Whatever the fleet, the programs build it isolated and reachable from the hub.

KUBESPOKE_EXAMPLES=100 tries that many fleets, of up to 50 clusters each.
"""

import json
import multiprocessing
import os
import random
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from ipaddress import IPv4Network

import pytest
from hypothesis import Phase, example, given, seed, settings
from hypothesis import strategies as st

from infra.fleet import load_fleet
from tests.unit.kubespoke.isolation.built import resources_of, snapshot_of
from tests.unit.kubespoke.isolation.tampering import CUTS, LEAKS, VPN_CUTS, Account

EXAMPLES = int(os.environ.get("KUBESPOKE_EXAMPLES", "0"))
SAML = "arn:aws:iam::012345678901:saml-provider/sso"
WAYS_IN = ("certificates", "saml", "none")


@pytest.fixture(scope="module")
def workers():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


def random_fleet(rng, count, way_in):
    def part(within, prefix):
        index = rng.randrange(2 ** (prefix - within.prefixlen))
        return IPv4Network((int(within.network_address) + index * 2 ** (32 - prefix), prefix))

    quarters = list(IPv4Network("10.0.0.0/8").subnets(new_prefix=10))
    spokes, hub, clients, offices = rng.sample(quarters, 4)
    zones = [f"eu-west-1{letter}" for letter in rng.sample("abcdef", rng.randint(1, 4))]
    clusters = {}
    for number, slot in enumerate(rng.sample(list(spokes.subnets(new_prefix=16)), count)):
        clusters[f"c{number}"] = {
            "cidr": str(part(slot, rng.randint(16, 20))),
            "max_nodes": rng.randint(1, 100),
            "nat": rng.choice(["single", "per-zone"]),
            "control_plane": {"etcd_members": 1, "events_etcd_members": 1},
        } | ({"vpn_groups": [f"team-{number}"]} if way_in == "saml" else {})
    sites = rng.sample(list(offices.subnets(new_prefix=16)), rng.randint(0, 2))
    return {
        "name": "random",
        "region": "eu-west-1",
        "zones": zones,
        "spokes_cidr": str(spokes),
        "hub": {
            "cidr": str(part(hub, rng.randint(16, 23))),
            "vpn": way_in != "none",
            "vpn_cidr": str(part(clients, rng.randint(12, 22))),
            "office_cidrs": [str(part(site, rng.randint(16, 32))) for site in sites],
        }
        | ({"saml_provider": SAML} if way_in == "saml" else {}),
        "defaults": {
            "kubernetes": "1.34.3",
            "image": "ami-0123456789abcdef0",
            "binaries": "packaged",
        },
        "clusters": clusters,
    }


@seed(7500)
# Each example runs Pulumi programs, so shrinking one would take hours.
@settings(
    max_examples=EXAMPLES or 4,
    deadline=None,
    database=None,
    phases=(Phase.explicit, Phase.generate),
)
@example(number=1, count=3, way_in="certificates")
@example(number=2, count=2, way_in="saml")
@example(number=3, count=2, way_in="none")
@given(
    number=st.integers(0, 2**32),
    count=st.integers(1, 50 if EXAMPLES else 3),
    way_in=st.sampled_from(WAYS_IN),
)
def test_a_fleet_is_isolated_and_reachable_until_one_piece_is_broken(
    workers, tmp_path_factory, number, count, way_in
):
    check_fleet(workers, tmp_path_factory.mktemp("fleet"), number, count, way_in)


def check_fleet(workers, directory, number, count, way_in):
    rng = random.Random(number)
    path = directory / "fleet.yaml"
    path.write_text(json.dumps(random_fleet(rng, count, way_in)))
    fleet = load_fleet(path)
    names = list(fleet.clusters)
    resources, outputs = workers.submit(resources_of, "hub", path).result()
    for more, _ in workers.map(partial(resources_of, fleet=path, hub_outputs=outputs), names):
        resources += more
    snapshot = snapshot_of(resources)

    report = Account(snapshot, fleet).report()
    assert report.findings == {}
    assert report.matrix == {a: {b: "isolated" for b in names if b != a} for a in names}
    assert {(c.api, c.etcd, c.into_hub) for c in report.clusters.values()} == {
        ("reachable", "closed", "closed")
    }

    for leak in LEAKS if count > 1 else ():
        account, (a, b) = Account(snapshot, fleet), rng.sample(names, 2)
        culprit = leak(account, a, b)
        report = account.report(a)
        assert report.matrix[a][b] == "exposed", leak
        assert any(culprit in cause.resources for cause in report.findings), leak
    for cut in CUTS + (VPN_CUTS if fleet.hub.vpn else ()):
        account, name = Account(snapshot, fleet), rng.choice(names)
        culprit = cut(account, name)
        report = account.report(name)
        assert report.clusters[name].api != "reachable", cut
        assert any(culprit in cause.resources for cause in report.findings), cut

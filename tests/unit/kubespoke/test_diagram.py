import re

from infra.fleet import load_fleet
from kubespoke.cli.check import diagram
from kubespoke.operations.diagram import draw
from tests.fleets import DEMO, edited


def test_the_demo_shows_each_part_of_each_cluster(capsys):
    diagram(DEMO)
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    start = lines.index('subgraph c1["alpha 10.64.0.0/16"]')
    assert lines[start + 1 : start + 7] == [
        'c1lb["load balancer"] --> c1api["API group<br>3 x m7i.large"]',
        'c1api --> c1etcd[("etcd<br>3 x m7i.large")]',
        'c1api --> c1events[("events etcd<br>1 x m7i.large")]',
        'c1pool1[["pool work<br>2 to 8 x m7i.xlarge"]] --> c1lb',
        "end",
        "gateway --> c1lb",
    ]
    assert (lines[0], len(lines)) == ("flowchart LR", 18)


def test_a_name_appears_only_inside_quotes(tmp_path):
    fleet = edited(tmp_path, {"clusters.end": {"cidr": "10.66.0.0/16", "max_nodes": 5}})
    drawn = draw(load_fleet(fleet))
    assert 'subgraph c3["end 10.66.0.0/16"]' in drawn
    syntax = re.sub('"[^"]*"', "", drawn)
    assert syntax.count("end") == syntax.count("subgraph") == 3


def test_the_ways_in_follow_the_fleet_file(tmp_path):
    edits = {"hub.vpn": False, "hub.office_cidrs": ["192.168.0.0/24"]}
    drawn = draw(load_fleet(edited(tmp_path, edits)))
    assert 'people --> offices["offices<br>192.168.0.0/24"]' in drawn
    assert "VPN" not in drawn

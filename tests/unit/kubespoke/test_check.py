import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from infra.fleet import FleetError
from kubespoke.cli.check import check

EXAMPLE = Path(__file__).parents[3] / "examples" / "7500-nodes.yaml"


def run(file, *options):
    app = typer.Typer()
    app.command()(check)
    return CliRunner().invoke(app, ["-f", str(file), *options])


@pytest.fixture
def edited(tmp_path):
    def write(old, new):
        (tmp_path / "fleet.yaml").write_text(EXAMPLE.read_text().replace(old, new))
        return tmp_path / "fleet.yaml"

    return write


def test_the_plan_fits_80_columns_with_one_row_a_cluster():
    result = run(EXAMPLE)
    assert result.exit_code == 0
    assert max(map(len, result.stdout.splitlines())) <= 80
    words = " ".join(result.stdout.split())
    assert "frontier 5 x r7i.8xlarge 256 GiB 70 GB 5 + 3 x m7i.4xlarge" in words
    assert "Way in: VPN 10.2.0.0/22 with certificates" in words


def test_json_holds_each_clusters_sizes():
    report = json.loads(run(EXAMPLE, "--json").stdout)
    keys = ("api_servers", "etcd_members", "events_etcd_members", "api_server_type", "api_heap_gb")
    assert [report["clusters"]["frontier"][key] for key in keys] == [5, 5, 3, "r7i.8xlarge", 70]
    notes = [note for note in report["notes"] if "end of life" not in note]
    assert (report["ok"], notes) == (True, [])


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        ('"1.34.3"', '"1.33.4"', "canary, vision, frontier: Kubernetes 1.33 reached its end"),
        (", us-east-1c]", "]", "canary, vision, frontier: losing one zone can stop etcd"),
        (
            "wave: 3",
            "control_plane: {api_server_type: r7i.4xlarge}",
            "frontier: r7i.4xlarge leaves",
        ),
        ("vpn_cidr: 10.2.0.0/22", "vpn: false", "The VPN is off and hub.office_cidrs is empty"),
        (
            "vpn_cidr: 10.2.0.0/22",
            "vpn_cidr: 10.2.0.0/22, saml_provider: 'arn:aws:iam::012345678901:saml-provider/A'",
            "canary, vision, frontier: the VPN lets no one through",
        ),
        ("wave: 3", "nat: single", "frontier: losing us-east-1a ends sign-in"),
        ("24.0/21, min: 3", "24.0/21, min: 0", "frontier: CoreDNS runs only in us-east-1a"),
        ("max_nodes: 7500", "max_nodes: 9000", "frontier: sizes beyond 7,500 nodes"),
    ],
)
def test_what_is_valid_but_doubtful_gets_a_note(edited, old, new, note):
    assert json.loads(run(edited(old, new), "--json").stdout)["notes"][0].startswith(note)


def test_problems_are_bad_input_in_text_and_in_json(edited):
    file = edited("wave: 2", "wave: 2000")
    assert isinstance(run(file).exception, FleetError)
    result = run(file, "--json")
    message = "2000 is out of range; write 0 to 1000"
    assert result.exit_code == 2
    assert json.loads(result.stdout) == {
        "ok": False,
        "file": str(file),
        "problems": [{"line": 30, "field": "clusters.vision.wave", "message": message}],
    }


def test_check_imports_nothing_heavy():
    script = (
        "import pathlib, sys; from kubespoke.cli.check import check;"
        f"check(pathlib.Path({str(EXAMPLE)!r}));"
        "sys.exit(sorted({'pulumi', 'boto3', 'cryptography'} & set(sys.modules)) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")

from pathlib import Path

import pytest

from infra.fleet import FleetError, load_fleet

FLEET = """\
name: research
region: us-east-1
zones: [us-east-1a, us-east-1b, us-east-1c]
hub: {cidr: 10.0.0.0/20, vpn_cidr: 10.2.0.0/22}
spokes_cidr: 10.64.0.0/10
defaults:
  kubernetes: "1.34.3"
  image: ami-0123456789abcdef0
clusters:
  alpha:
    cidr: 10.64.0.0/16
    max_nodes: 500
    pools:
      work: {instance_type: m7i.xlarge, zone: us-east-1a, cidr: 10.64.16.0/22, min: 2, max: 8}
  beta:
    cidr: 10.65.0.0/16
    max_nodes: 10
"""


class FleetFile:
    """A valid fleet.yaml in the working directory, for a test to edit."""

    def __init__(self):
        self.text = FLEET

    def edit(self, old, new):
        assert self.text.count(old) == 1
        self.text = self.text.replace(old, new)
        return self

    def default(self, line):
        """Adds line 9."""
        return self.edit("clusters:\n", f"  {line}\nclusters:\n")

    def beta(self, line):
        """Adds line 18, or the next one."""
        self.text += f"    {line}\n"
        return self

    def load(self, data=None):
        Path("fleet.yaml").write_bytes(self.text.encode() if data is None else data)
        return load_fleet(Path("fleet.yaml"))

    def problems(self, data=None):
        with pytest.raises(FleetError) as caught:
            self.load(data)
        return str(caught.value).splitlines()

    def problem(self, data=None):
        (only,) = self.problems(data)
        return only


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return FleetFile()

"""Projects whose own modules have the names of our packages, each in a process of its own."""

import os
import subprocess
import sys

import pytest

from kubespoke.shadowing import PACKAGES
from tests.fleets import DEMO, ROOT

# As Pulumi's Python host does it: the project is on `sys.path` only while its top level runs.
HOST = """
import asyncio, runpy, pulumi
from pulumi.runtime.stack import run_pulumi_func

class Mocks(pulumi.runtime.Mocks):
    def call(self, args):
        return {}

    def new_resource(self, args):
        print(f"registered {args.typ}")
        link = "transit_gateway_id hub_route_table_id spokes_route_table_id vpn_endpoint_id"
        outputs = {"outputs": dict.fromkeys(link.split(), "x"), "latestVersion": 1}
        return args.name, {"arn": "a", "dnsName": "d", **outputs, **args.inputs}

async def main():
    pulumi.runtime.set_mocks(Mocks(), "project", "alpha", False, organization="organization")
    await run_pulumi_func(lambda: runpy.run_path(".", run_name="__main__") and None)

asyncio.run(main())
"""
DEPLOY = """
from unittest import mock
import infra.errors
import kubespoke
from kubespoke import program

def prepare(names, objects, rules):
    [agent, _] = [read for key, read in objects.items() if key.endswith("agent-etcd.zip")]
    assert b"infra/plan/spec.py" in agent()
    import sandbox
    print("in a thread: " + sandbox.OWNER)  # as one text, or another thread's gets between

account = mock.MagicMock(id="012345678901", partition="aws", prepare=prepare)
account.root_device.return_value = "/dev/xvda"
account.architecture.return_value = "x86_64"
program.connect = lambda region: account
stack = kubespoke.deploy()

import hub
print(" ".join(["after:", hub.OWNER, infra.errors.OWNER]))

def later(_):
    import agent, infra.files
    print(" ".join(["in apply:", agent.OWNER, infra.files.OWNER, kubespoke.with_pod_role.__name__]))

stack.outputs["api_group"].apply(later)
"""
JOB = f"""
from spokes import TrainingJob
from hub import Hub
import infra.errors, kubespoke, pulumi

assert (TrainingJob, Hub) == (kubespoke.TrainingJob, kubespoke.Hub)
provider, fleet = pulumi.ProviderResource("kubernetes", "alpha"), "{ROOT}/examples/training.yaml"
settings = dict(image="i", command=["train"], nodes=2, gpus=8)
TrainingJob("j", cluster="alpha", provider=provider, fleet=fleet, **settings)
assert all(callable(getattr(kubespoke, name)) for name in kubespoke.__all__)
print("after: " + infra.errors.OWNER)
"""


def run(project, program, taken):
    (project / "infra").mkdir()
    modules = [f"{name}.py" for name in taken if name != "infra"]
    for module in (*modules, "infra/__init__.py", "infra/errors.py", "infra/files.py"):
        (project / module).write_text('OWNER = "user"')
    (project / "__main__.py").write_text(program)
    environment = os.environ | {"KUBESPOKE_FLEET": str(DEMO)}
    argv = [sys.executable, "-P", "-c", HOST]
    ran = subprocess.run(argv, cwd=project, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_deploy_and_the_users_modules_both_work_with_every_name_taken(tmp_path):
    said = run(tmp_path, DEPLOY, PACKAGES)
    assert "registered aws:autoscaling/group:Group" in said
    for line in ("after: user user", "in a thread: user", "in apply: user user with_pod_role"):
        assert line in said


@pytest.mark.parametrize("first", ["", "import infra, hub"])
def test_our_other_packages_are_imported_by_their_own_names(tmp_path, first):
    said = run(tmp_path, first + JOB, ["infra"])
    assert "registered kubernetes:apps/v1:StatefulSet" in said
    assert "after: user" in said

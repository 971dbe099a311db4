"""A failure of Pulumi is told by its cause, however long the outputs that follow it."""

from types import SimpleNamespace

import pytest
from pulumi import automation

from infra.errors import KubespokeError
from kubespoke.operations.clients.pulumi import pulumi_errors
from kubespoke.operations.demo.shell import Shell

SETTINGS = "        max_nodes: 8\n" * 100
FAILED = f"""Updating (beta):
 +  aws:ec2:Instance beta-etcd-0 creating (0s) error: 1 error occurred:

Diagnostics:
  aws:ebs:Volume (beta-etcd-0):
    warning: something harmless

  aws:ec2:Instance (beta-etcd-0):
    error: 1 error occurred:

    \t* InvalidNetworkInterface.InUse: eni-1 is in use

Outputs:
    settings: |
{SETTINGS}
Resources:
    90 unchanged
"""
CAUSE = [
    "aws:ec2:Instance (beta-etcd-0):",
    "error: 1 error occurred:",
    "* InvalidNetworkInterface.InUse: eni-1 is in use",
]


def told(failure):
    return [line.strip() for line in str(failure.value).splitlines()[1:]]


def through_the_automation_api(stdout, stderr):
    result = automation.CommandResult(stdout=stdout, stderr=stderr, code=255)
    with pytest.raises(KubespokeError) as failure, pulumi_errors("beta", "refresh"):
        raise automation.CommandError(result)
    return told(failure)


def test_the_automation_api_gives_the_errors_alone():
    said = through_the_automation_api(FAILED, "error: update failed\n")
    assert said == [*CAUSE, "error: update failed"]


def test_a_plain_command_gives_the_errors_alone():
    shell = Shell(lambda argv, _: SimpleNamespace(argv=list(argv), env=None))
    with pytest.raises(KubespokeError) as failure:
        shell.run("sh", "-c", "cat; exit 255", stdin=FAILED)
    assert told(failure) == CAUSE


def test_a_failure_outside_the_engine_gives_its_last_lines():
    said = through_the_automation_api("", "error: incorrect passphrase\n")
    assert said[-1].endswith("error: incorrect passphrase")

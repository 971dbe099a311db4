"""A Pulumi project for the real engine and provider, against an emulated account with no hosts."""

import json
import os
import sys

from infra.release.downloads import unpack
from sandbox.toolchain.binaries import AWS_PROVIDER, PULUMI, PULUMI_PYTHON
from sandbox.workstation.setup import install_plugins

PROGRAM = """
import kubespoke
from infra.aws.account import LiveAccount

prepare = LiveAccount.prepare
# No host boots, so nobody would fetch the release.
LiveAccount.prepare = lambda account, names, _, rules: prepare(account, names, {}, rules)
kubespoke.deploy()
"""


def new_project(directory, program=PROGRAM):
    """Gives the variables with which `pulumi` works in it."""
    (directory / "__main__.py").write_text(program)
    runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
    (directory / "Pulumi.yaml").write_text(json.dumps({"name": "test", "runtime": runtime}))
    install_plugins(directory / "home", unpack(PULUMI_PYTHON) / "bin")
    provider = next(unpack(AWS_PROVIDER).glob("plugins/**/terraform-provider-aws_v*"))
    return {
        "PATH": f"{unpack(PULUMI) / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "KUBESPOKE_TERRAFORM_PROVIDER_AWS": str(provider),
        "PULUMI_HOME": str(directory / "home"),
        "PULUMI_BACKEND_URL": f"file://{directory}",
        "PULUMI_CONFIG_PASSPHRASE": "made-up",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
    }

"""An add-ons stack under the real engine. Its program differs only in the server's address."""

import json
import os
import subprocess
import sys

from infra.release.downloads import unpack
from sandbox.toolchain.programs import PULUMI, PULUMI_PYTHON
from sandbox.workstation.setup import install_plugins

PROGRAM = """
import os

import kubespoke
from kubespoke import program
from kubespoke.operations.clients.credentials import stack as stack_access
from kubespoke.operations.clients.credentials.cas import published_bundle


def on_loopback(account, names, profile):
    bundle = published_bundle(account, names, "kubernetes-ca")
    return stack_access.kubeconfig(os.environ["SERVER"], bundle, account.id, names, profile)


program.reachable_kubeconfig = on_loopback
kubespoke.deploy()
"""


class Stack:
    def __init__(self, directory, fleet_file, server):
        self.directory = directory
        (directory / "__main__.py").write_text(PROGRAM)
        (directory / ".venv").symlink_to(sys.prefix)
        runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
        (directory / "Pulumi.yaml").write_text(json.dumps({"name": "test", "runtime": runtime}))
        install_plugins(directory / "home", unpack(PULUMI_PYTHON) / "bin")
        self.environment = os.environ | {
            "SERVER": server,
            "KUBESPOKE_FLEET": str(fleet_file),
            "KUBECONFIG": os.devnull,
            "PULUMI_HOME": str(directory / "home"),
            "PULUMI_BACKEND_URL": f"file://{directory}",
            "PULUMI_CONFIG_PASSPHRASE": "made-up",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        }
        self.pulumi("stack", "init", "alpha.addons")

    def pulumi(self, *arguments, succeeds=True):
        result = subprocess.run(
            [unpack(PULUMI) / "bin/pulumi", *arguments],
            cwd=self.directory,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        output = result.stdout + result.stderr
        assert succeeds == (result.returncode == 0), output
        assert "Traceback" not in output, output
        return output

    def up(self, *flags):
        return self.pulumi("up", "--yes", "--skip-preview", *flags)

    def resources(self):
        file = self.directory / ".pulumi/stacks/test/alpha.addons.json"
        return json.loads(file.read_text())["checkpoint"]["latest"]["resources"]

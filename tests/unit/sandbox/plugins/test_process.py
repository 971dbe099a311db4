import os
import select
import subprocess
import sys

import pytest

from infra.errors import KubespokeError
from sandbox.plugins.aws.terraform import Terraform


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_the_plugin_does_not_start_without_a_local_endpoint():
    environment = {name: value for name, value in os.environ.items() if name != "AWS_ENDPOINT_URL"}
    command = [sys.executable, "-m", "sandbox.plugins.aws"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (1, "")
    assert "AWS_ENDPOINT_URL is not set" in result.stderr


def test_a_provider_that_dies_at_once_is_reported(tmp_path):
    terraform = Terraform(script(tmp_path / "provider", "exit 1"), os.environ)
    with pytest.raises(KubespokeError, match="provider did not start"):
        terraform.call("GetSchema")


def test_the_provider_ends_when_the_plugin_is_killed(tmp_path):
    life = tmp_path / "life"
    os.mkfifo(life)
    provider = script(tmp_path / "provider", f"exec sleep 120 3>{life}")
    program = (
        "import os, pathlib, sys; from sandbox.plugins.aws.terraform import Terraform; "
        "Terraform(pathlib.Path(sys.argv[1]), os.environ).call('GetSchema')"
    )
    # The pipe opens once the provider runs, and reads as ended once it does not.
    with subprocess.Popen([sys.executable, "-c", program, provider]) as plugin, life.open() as pipe:
        plugin.kill()
        assert select.select([pipe], [], [], 30)[0], "the provider outlived the plugin"

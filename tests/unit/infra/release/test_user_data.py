import json
import os
import re
import subprocess

from infra.plan.spec import References
from infra.release.agent_source import code_of
from infra.release.user_data import render_user_data


def test_the_script_writes_its_references_as_text_and_the_bootstrap_whole(tmp_path):
    odd = "$(touch x) `id` '\"\\\nKUBESPOKE\n{0}"
    references = References(region="r", bucket=odd, spec="s", spec_sha256="0")
    # The same script, with its files under the working directory.
    script = re.sub(
        r"(?m)^(mkdir|cat) .*",
        lambda line: line[0].replace(" /", " ./"),
        render_user_data(references),
    )
    (tmp_path / "etc/systemd/system").mkdir(parents=True)
    (tmp_path / "systemctl").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "systemctl").chmod(0o755)

    path = {"PATH": f"{tmp_path}:{os.defpath}"}
    ran = subprocess.check_output(["/bin/sh", "-c", script], cwd=tmp_path, env=path, text=True)

    assert json.loads((tmp_path / "etc/kubespoke/references.json").read_text())["bucket"] == odd
    bootstrap = code_of("agent.bootstrap")
    assert (tmp_path / "opt/kubespoke/bootstrap.py").read_text() == bootstrap
    assert ran.splitlines() == ["daemon-reload", "enable --now --no-block kubespoke-boot.service"]

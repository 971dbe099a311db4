"""User data: references, the bootstrap script and a unit that runs it until it succeeds."""

import json
from dataclasses import asdict

from infra.plan.spec import BOOT_UNIT, CONFIG_DIRECTORY, REFERENCES_FILE, References
from infra.release.agent_source import code_of

FORMAT = 1

# cloud-init runs user data once, with no retry, and not again after a reboot. The unit does both.
_SCRIPT = """\
#!/bin/sh
set -eu
mkdir -p {config} /opt/kubespoke
cat > {references_file} <<'KUBESPOKE'
{references}
KUBESPOKE
cat > /opt/kubespoke/bootstrap.py <<'KUBESPOKE'
{bootstrap}
KUBESPOKE
cat > /etc/systemd/system/{unit}.service <<'KUBESPOKE'
[Unit]
Description=Apply this host's kubespoke spec
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/bin/python3 -I /opt/kubespoke/bootstrap.py {references_file}
# A host that fails to boot may have no other way to say why.
StandardOutput=journal+console
Restart=on-failure
RestartSec=5

[Install]
WantedBy=multi-user.target
KUBESPOKE
systemctl daemon-reload
systemctl enable --now --no-block {unit}.service
"""


def render_user_data(references: References) -> str:
    return _SCRIPT.format(
        config=CONFIG_DIRECTORY,
        unit=BOOT_UNIT,
        references_file=REFERENCES_FILE,
        references=json.dumps({"format": FORMAT, **asdict(references)}),
        bootstrap=code_of("agent.bootstrap").rstrip(),
    )

"""The timer that renews a host's leaves. Between its runs it costs a node no memory."""

from agent.boot.host import Host, run
from agent.boot.services import UNIT_DIRECTORY
from infra.plan.spec import AGENT_DIRECTORY, REFERENCES_FILE, RENEWAL_UNIT, SPEC_FILE

_SERVICE = f"""\
[Unit]
Description=Renew this host's certificates

[Service]
Type=oneshot
Environment=PYTHONPATH={AGENT_DIRECTORY}
ExecStart=/usr/bin/python3 -S -u -m agent.boot.renewal \\
  {REFERENCES_FILE} {SPEC_FILE} {{instance_id}} {{address}}
TimeoutStartSec=900
Nice=10
"""

_TIMER = """\
[Unit]
Description=Renew this host's certificates

[Timer]
OnActiveSec=10min
OnUnitInactiveSec=10min
RandomizedDelaySec=2min
"""


def start_timer(host: Host) -> None:
    service = _SERVICE.format(instance_id=host.instance_id, address=host.address)
    host.write(f"{UNIT_DIRECTORY}/{RENEWAL_UNIT}.service", service)
    host.write(f"{UNIT_DIRECTORY}/{RENEWAL_UNIT}.timer", _TIMER)
    run("systemctl", "daemon-reload")
    run("systemctl", "start", f"{RENEWAL_UNIT}.timer")

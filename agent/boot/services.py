"""A spec's units, as systemd services. Only those that run a node's pods have privileges."""

import pwd
import re
import shutil
from pathlib import Path

from agent.boot.host import Host, run
from infra.plan.spec import Unit, key_file

USER = "kubespoke"
# Fixed, so that a data volume has the right owner on whichever host mounts it.
_USER_ID = 59379

UNIT_DIRECTORY = "/etc/systemd/system"

_PRIVILEGED = (
    # Containers outlive a restart of their runtime, which manages its own cgroups.
    "KillMode=process",
    "Delegate=yes",
    "TasksMax=infinity",
    "LimitMEMLOCK=infinity",  # containers inherit it, and RDMA pins their memory
    "OOMScoreAdjust=-999",
)


def create_user(host: Host) -> None:
    try:
        pwd.getpwnam(USER)
    except KeyError:
        account = f"--uid {_USER_ID} --user-group --no-create-home --shell /usr/sbin/nologin"
        run("useradd", *account.split(), USER)
    keys = host.path(key_file("any")).parent
    keys.mkdir(parents=True, exist_ok=True)
    shutil.chown(keys, group=USER)
    keys.chmod(0o2750)  # files made here take the directory's group


def start_services(host: Host) -> None:
    """They are not enabled: the agent starts them at each boot, once all they need is there."""
    for name, unit in host.spec.units.items():
        host.write(f"{UNIT_DIRECTORY}/{name}.service", render_unit(unit, host.address))
    run("systemctl", "daemon-reload")
    run("systemctl", "start", *host.spec.units)


def render_unit(unit: Unit, address: str) -> str:
    # systemd expands $ in commands, and nowhere else.
    command = " \\\n  ".join(_quote(each.replace("$", "$$")) for each in unit.arguments(address))
    lines = [
        "[Unit]",
        f"Description={unit.description.replace('%', '%%')}",
        "After=network.target",  # so that at shutdown the network outlasts the draining
        *(f"After={other}.service" for other in unit.after),
        # Without its volume, etcd would start afresh on the root disk.
        *_given("RequiresMountsFor", unit.mount),
        *_given("AssertPathIsMountPoint", unit.mount),
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        "Type=exec",
        f"ExecStart={command}",
        *(f"Environment={_quote(f'{name}={value}')}" for name, value in unit.environment.items()),
        *_given("EnvironmentFile", unit.environment_file and f"-{unit.environment_file}"),
        "SyslogIdentifier=%N",  # or all that Python starts would log as python3
        "Restart=always",
        "RestartSec=2",
        f"TimeoutStopSec={unit.stop_seconds}",
        "LimitNOFILE=1048576",
        *(_PRIVILEGED if unit.privileged else _confinement(unit)),
    ]
    return "\n".join(lines) + "\n"


def _confinement(unit: Unit) -> list[str]:
    capabilities = "CAP_DAC_READ_SEARCH" if unit.reads_all else ""
    return [
        f"CapabilityBoundingSet={capabilities}" if unit.as_root else f"User={USER}",
        "NoNewPrivileges=yes",
        "PrivateTmp=yes",
        "ProtectHome=yes",
        "ProtectSystem=strict",
        *_given("ReadWritePaths", unit.mount),
        *_given("LogsDirectory", unit.log_directory),
        "LogsDirectoryMode=0750",
    ]


def give_to_services(directory: Path) -> None:
    shutil.chown(directory, USER, USER)


def _given(setting: str, value: str | None) -> list[str]:
    return [f"{setting}={value}"] if value else []


def _quote(text: str) -> str:
    """One word that systemd reads back as this text, whatever it holds."""
    escaped = re.sub(r"[\\\"\x00-\x1f\x7f]", lambda match: f"\\x{ord(match[0]):02x}", text)
    return f'"{escaped.replace("%", "%%")}"'

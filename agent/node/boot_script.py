"""A pool's own `boot_script`."""

import subprocess

from agent.boot.host import Host
from infra.errors import KubespokeError
from infra.plan.spec import CONFIG_DIRECTORY
from infra.protocol.node import with_interpreter

SECONDS = 900
_FILE = f"{CONFIG_DIRECTORY}/boot-script"


def run_boot_script(host: Host, script: str) -> None:
    """What it prints goes to the journal. A node whose script fails takes no pod."""
    host.write(_FILE, with_interpreter(script), 0o700)
    command = ["timeout", "--kill-after=10", str(SECONDS), str(host.path(_FILE))]
    # The agent's libraries are not for a script's own Python.
    if code := subprocess.call(["env", "--unset=PYTHONPATH", *command], stdin=subprocess.DEVNULL):
        how = f"ran for over {SECONDS} s" if code == 124 else f"ended with code {code}"
        raise KubespokeError(f"the pool's `boot_script` {how}; its output is in the lines above")

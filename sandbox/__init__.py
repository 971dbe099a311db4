"""A local AWS: an emulated account whose instances really boot, on a network with no uplink."""

from sandbox.handle import FAULTS, Command, Host, Sandbox
from sandbox.lifecycle import current, start, stop
from sandbox.requirements import why_hosts_cannot_boot
from sandbox.state import state_directory

__all__ = [
    "FAULTS",
    "Command",
    "Host",
    "Sandbox",
    "current",
    "start",
    "state_directory",
    "stop",
    "why_hosts_cannot_boot",
]

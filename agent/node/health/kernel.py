"""Faults in the kernel's log."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from pathlib import Path

from infra.protocol.health import MESSAGE_LENGTH, RECOVERY_XID, XID_REMEDIES, Fault, Remedy

POLL_SECONDS = 0.2
ROW_REMAPPED = 63
NVLINK_XIDS = range(144, 151)

# Each matches from the start of a message. The rest may hold a process's name, which anyone picks.
XID = re.compile(r"NVRM: Xid \((?:PCI:)?[0-9a-fA-F:.]+\): (\d{1,4})(?:,|$)(.*)")
_FELL_OFF = re.compile(r"NVRM: (The NVIDIA )?GPU [0-9a-fA-F:.]+.*fallen off the bus")
_SWITCH = re.compile(r"nvidia-nvswitch\d+: SXid \(PCI:[0-9a-fA-F:.]+\): (\d{1,6}), Fatal\b")
# ENA's driver has the same words, and resets its device by itself.
_EFA = re.compile(
    r"efa [0-9a-f:.]+( \w+)?: (Admin queue is closed|Wait for completion \(polling\) timeout"
    r"|The device didn't send any completion)"
)
_FATAL_LINK = re.compile(r"\bFatal +XC ?\d+ +i ?\d+ +Link ")
_RECOVERY = re.compile(r"GPU recovery action changed from .* to 0x\w+ \(([^)]+)\)")


def fault_in(message: str) -> Fault | None:
    def fault(reason: str, remedy: Remedy, due: float | None = 0) -> Fault:
        return Fault(reason=reason, message=message[:MESSAGE_LENGTH], remedy=remedy, due=due)

    if xid := XID.match(message):
        code, reason = int(xid[1]), f"Xid{int(xid[1])}"
        if code in XID_REMEDIES:
            return fault(reason, XID_REMEDIES[code])
        if code == ROW_REMAPPED:
            return fault(reason, Remedy.REBOOT, None)
        if code in NVLINK_XIDS and _FATAL_LINK.search(xid[2]):
            return fault(reason, Remedy.REBOOT)
        if code == RECOVERY_XID and (action := _RECOVERY.search(xid[2])) and action[1] != "None":
            return fault(reason, Remedy.REBOOT, due_of(action[1]))
    elif _FELL_OFF.match(message):
        return fault("GpuLost", Remedy.REPLACE)
    elif switch := _SWITCH.match(message):
        return fault(f"SXid{switch[1]}", Remedy.REBOOT)
    elif _EFA.match(message):
        return fault("EfaFailed", Remedy.REBOOT)
    return None


def due_of(recovery_action: str) -> float | None:
    """With "Drain and Reset", NVIDIA lets the work that runs go on."""
    return None if recovery_action.lower() == "drain and reset" else 0


async def messages(log: Path) -> AsyncIterator[str]:
    """From /dev/kmsg, beginning with the oldest that the kernel still has of this boot."""
    descriptor, rest = os.open(log, os.O_RDONLY | os.O_NONBLOCK), b""
    while True:
        try:
            chunk = os.read(descriptor, 8192)
        except BrokenPipeError:  # the kernel has overwritten what was next
            continue
        except BlockingIOError:
            chunk = b""
        *records, rest = (rest + chunk).split(b"\n")
        for record in records:
            if not record.startswith(b" "):  # those give the device of the record before
                yield record.partition(b";")[2].decode(errors="replace")
        await asyncio.sleep(0 if chunk else POLL_SECONDS)

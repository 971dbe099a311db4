"""Faults that nvidia-smi and DCGM show."""

import csv
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from agent.node.health.commands import last_line, output_of
from agent.node.health.kernel import due_of
from infra.protocol.health import Fault, Remedy, worst

SMI_SECONDS = 60
DCGM_SECONDS = 300

_ADDRESS, _ECC = "pci.bus_id", "ecc.errors.uncorrected.volatile.total"
_PENDING, _FAILURE = "remapped_rows.pending", "remapped_rows.failure"
_RECOVERY, _FABRIC, _FABRIC_STATUS = "gpu_recovery_action", "fabric.state", "fabric.status"
_OPTIONAL = (_ECC, _PENDING, _FAILURE, _RECOVERY, _FABRIC, _FABRIC_STATUS)
_YES = ("yes", "1")
_DCGM_ISOLATE, _DCGM_RESET = 2, 6
"""The severities of errors that are the hardware's. A mere setting also fails the diagnostic."""


class Gpus:
    def __init__(self, expected: int) -> None:
        self._expected, self._fields = expected, list[str]()

    async def check(self) -> Fault | None:
        try:
            if not self._fields:  # it refuses a whole query for one field that it does not know
                _, known = await output_of("nvidia-smi", "--help-query-gpu", seconds=SMI_SECONDS)
                known_fields = [each for each in _OPTIONAL if f'"{each}"' in known]
                self._fields = [_ADDRESS, *known_fields] if f'"{_ADDRESS}"' in known else []
            fields = self._fields or [_ADDRESS]
            query = (f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits")
            _, output = await output_of("nvidia-smi", *query, seconds=SMI_SECONDS)
        except TimeoutError:
            message = f"nvidia-smi gave no answer in {SMI_SECONDS} s"
            return Fault(reason="NvidiaSmiHung", message=message, remedy=Remedy.REBOOT)
        except OSError as error:
            message = f"cannot run nvidia-smi ({error.strerror}); the image needs NVIDIA's driver"
            return Fault(reason="NoDriver", message=message, remedy=Remedy.NONE)
        return fault_in(output, fields, self._expected)


def fault_in(output: str, fields: Sequence[str], expected: int) -> Fault | None:
    rows = csv.reader(output.splitlines(), skipinitialspace=True)
    listed = (row for row in rows if len(row) == len(fields) and row[0][:4].isdecimal())
    gpus = [dict(zip(fields, row, strict=True)) for row in listed]
    faults = [fault for gpu in gpus for fault in _of_one(gpu)]
    if len(gpus) < expected:
        message = f"nvidia-smi lists {len(gpus)} of {expected} GPUs"
        message += "" if gpus else f": {last_line(output)}"
        faults.append(Fault(reason="GpuMissing", message=message, remedy=Remedy.REBOOT))
    return worst(faults)


def _of_one(gpu: Mapping[str, str]) -> Iterator[Fault]:
    def fault(reason: str, what: str, remedy: Remedy, due: float | None = 0) -> Fault:
        return Fault(reason=reason, message=f"GPU {gpu[_ADDRESS]} {what}", remedy=remedy, due=due)

    def reading(field: str) -> str:
        value = gpu.get(field, "").lower()
        return "" if value.startswith("[") or value == "n/a" else value

    if reading(_FAILURE) in _YES:
        yield fault("RowRemapFailed", "has no spare memory rows left", Remedy.REPLACE)
    if reading(_PENDING) in _YES:
        yield fault("RowRemapPending", "needs a reset to remap a row", Remedy.REBOOT, None)
    # One that the GPU could not contain also comes as an Xid, which does not wait.
    if reading(_ECC).isdecimal() and int(reading(_ECC)):
        yield fault("UncorrectedEcc", f"has {gpu[_ECC]} ECC errors", Remedy.REBOOT, None)
    if (action := reading(_RECOVERY)) not in ("", "none"):
        yield fault("GpuRecovery", f"asks for: {gpu[_RECOVERY]}", Remedy.REBOOT, due_of(action))
    if reading(_FABRIC) == "completed" and reading(_FABRIC_STATUS) not in ("", "success"):
        yield fault("FabricFailed", f"is off its fabric: {gpu[_FABRIC_STATUS]}", Remedy.REBOOT)


async def diagnose() -> str | None:
    """What DCGM's quick diagnostic holds against the hardware, if the image has DCGM."""
    if not shutil.which("dcgmi"):
        return None
    try:
        _, output = await output_of("dcgmi", "diag", "-r", "1", "-j", seconds=DCGM_SECONDS)
    except TimeoutError:
        return f"dcgmi diag gave no answer in {DCGM_SECONDS} s"
    return hardware_error(output)


def hardware_error(report: str) -> str | None:
    """Its JSON has no stable schema, so this takes an error from wherever it is."""
    errors: list[str] = []

    def note(entry: dict[str, object]) -> None:
        if entry.get("error_severity") in (_DCGM_ISOLATE, _DCGM_RESET):
            errors.append(f"DCGM: {entry.get('warning') or entry}")

    with suppress(ValueError):  # as when its host engine does not run
        json.loads(report[report.find("{") :], object_hook=note)
    return next(iter(errors), None)

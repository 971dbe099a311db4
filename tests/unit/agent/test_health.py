import asyncio
import json
import socket
from contextlib import aclosing

import psutil
import pytest

from agent.node.health import checks, gpus, kernel, trial
from agent.node.health.checks import Check
from agent.node.health.daemon import Health
from infra.protocol.health import Fault, Remedy

XID = "NVRM: Xid (PCI:0000:53:00): "
FIELDS = ["pci.bus_id", *gpus._OPTIONAL]
WELL = "00000000:53:00.0, 0, No, No, None, Completed, Success\n"
MISSING = Fault(reason="GpuMissing", message="m", remedy=Remedy.REBOOT)


def verdict(fault):
    return fault and (fault.reason, fault.remedy, fault.fatal)


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        (f"{XID}79, pid=1, name=python, GPU has fallen off the bus.", ("Xid79", "replace", True)),
        ("NVRM: Xid (0000:53:00): 48, An uncorrectable error", ("Xid48", "reboot", True)),
        (f"{XID}63, Row Remapper: New row marked", ("Xid63", "reboot", False)),
        (f"{XID}149, NETIR_LINK_EVT  Fatal   XC0 i0 Link 08", ("Xid149", "reboot", True)),
        (
            f"{XID}154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)",
            ("Xid154", "reboot", True),
        ),
        ("NVRM: GPU 0000:53:00.0: GPU has fallen off the bus.", ("GpuLost", "replace", True)),
        (
            "nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30",
            ("SXid20034", "reboot", True),
        ),
        ("efa 0000:4f:00.0 rdmap79s0: Admin queue is closed", ("EfaFailed", "reboot", True)),
        *((f"{XID}{code}, pid=1, name=python", None) for code in (13, 31, 43, 45, 94)),
        (f"{XID}145, pid=1, name=Fatal, RLW_REMAP Nonfatal XC0 i0 Link 00", None),
        (
            f"{XID}154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)",
            None,
        ),
        (f"{XID}31, pid=1, name=fallen off the bus", None),
        ("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 30", None),
        ("ena 0000:47:00.0: Wait for completion (polling) timeout", None),
        (f"audit: comm={XID}79, GPU has fallen off the bus.", None),
        *(
            (garbled, None)
            for garbled in (XID, f"{XID}7\x009,", f"{XID}{'7' * 5000},", "NVRM: Xid (")
        ),
    ],
    ids=lambda value: str(value)[-40:].replace("\0", ""),
)
def test_a_kernel_line_blames_the_node_only_for_its_hardware(line, wanted):
    assert verdict(kernel.fault_in(line)) == wanted


def test_the_kernels_log_is_read_from_its_start_whatever_bytes_it_holds(tmp_path):
    async def read():
        async with aclosing(kernel.messages(tmp_path / "kmsg")) as messages:
            return [await anext(messages) for _ in range(3)]

    (tmp_path / "kmsg").write_bytes(b"6,1,0,-;a;b\n SUBSYSTEM=pci;x\n\xff\n4,2,0,-;\xfe\n")
    assert asyncio.run(read()) == ["a;b", "", "\ufffd"]


@pytest.mark.parametrize(
    ("second", "wanted"),
    [
        (WELL, None),
        ("00000000:64:00.0, [N/A], [N/A], [N/A], [N/A], N/A, N/A\n", None),
        (WELL.replace("Completed, Success", "In Progress, N/A"), None),
        (WELL.replace("Success", "Insufficient Resources"), ("FabricFailed", "reboot", True)),
        (WELL.replace("No, No", "Yes, No"), ("RowRemapPending", "reboot", False)),
        (WELL.replace("No, No", "Yes, Yes"), ("RowRemapFailed", "replace", True)),
        (WELL.replace(", 0,", ", 2,"), ("UncorrectedEcc", "reboot", False)),
        (WELL.replace("None", "Reset"), ("GpuRecovery", "reboot", True)),
        ("Unable to determine the device handle for GPU1\n", ("GpuMissing", "reboot", True)),
    ],
)
def test_nvidia_smis_readings(second, wanted):
    assert verdict(gpus.fault_in(WELL + second, FIELDS, 2)) == wanted


@pytest.fixture
def program(tmp_path, monkeypatch):
    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    monkeypatch.setenv("PATH", f"{tmp_path}:/bin")
    return write


def test_an_nvidia_smi_that_hangs_or_is_missing_is_a_fault(program, monkeypatch):
    monkeypatch.setattr(gpus, "SMI_SECONDS", 0.2)
    smi = program("nvidia-smi", "sleep 600")

    async def check_and_reap():
        before = psutil.Process().num_fds()
        fault = await gpus.Gpus(8).check()
        async with asyncio.timeout(30):
            while psutil.Process().num_fds() > before:  # its pipe, until it has been killed
                await asyncio.sleep(0.01)
        return fault

    assert asyncio.run(check_and_reap()).reason == "NvidiaSmiHung"
    smi.unlink()
    assert verdict(asyncio.run(gpus.Gpus(8).check())) == ("NoDriver", "none", True)


def test_a_bad_reading_counts_only_when_it_holds():
    check = Check(read=None)
    readings = [MISSING, MISSING, None, MISSING, MISSING, MISSING]
    assert [check.judge(each, now) for now, each in enumerate(readings)] == [*[None] * 5, MISSING]


def test_a_service_gets_its_time_to_start_and_to_restart():
    check = Check(read=None, seconds=60, once_well=True)
    moments = {0: MISSING, 100: MISSING, 200: MISSING, 300: None, 310: MISSING, 320: MISSING}
    assert not any(check.judge(each, now) for now, each in (moments | {369: MISSING}).items())
    assert check.judge(MISSING, 370)


def test_a_service_that_listens_and_never_answers_is_hung(monkeypatch):
    monkeypatch.setattr(checks, "ANSWER_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert asyncio.run(checks.kubelet(server.getsockname()[1])).reason == "KubeletHung"


def test_a_full_disk_is_a_fault_that_can_wait(tmp_path, monkeypatch):
    assert asyncio.run(checks.disk(tmp_path)) is None
    monkeypatch.setattr(checks, "FULL_BYTES", 1 << 60)
    assert verdict(asyncio.run(checks.disk(tmp_path))) == ("DiskFull", "replace", False)


def test_the_worst_fault_stays_through_milder_ones_and_a_restart_of_the_daemon(tmp_path):
    health = Health(None, "n", "boot", tmp_path / "memory")
    for code in (63, 48, 79, 74, 119, 31):
        health.note(kernel.fault_in(f"{XID}{code}, text"))
    assert Health(None, "n", "boot", tmp_path / "memory").report.fault.reason == "Xid79"


def test_ec2s_notices():
    def event(state, day):
        return {
            "Code": "system-reboot",
            "State": state,
            "NotBefore": f"{day} Jan 1970 00:00:00 GMT",
        }

    events = [event("completed", 2), event("canceled", 2), event("active", 9), event("active", 3)]
    assert checks.notice_in(json.dumps(events[:2]), "") is checks.notice_in("", "") is None
    assert checks.notice_in(json.dumps(events), "").due == 2 * 86400
    spot = '{"action": "terminate", "time": "1970-01-01T00:02:00Z"}'
    assert verdict(checks.notice_in(json.dumps(events), spot)) == ("SpotNotice", "none", False)


@pytest.mark.parametrize(
    ("severity", "script", "problem"),
    [
        (5, "true", None),  # a setting, such as persistence mode
        (2, "true", "DCGM: bad memory"),
        (5, "echo slow link; exit 3", "the pool's test ended with code 3: slow link"),
    ],
)
def test_the_node_test_runs_dcgm_and_the_operators_script(program, severity, script, problem):
    warning = {"error_severity": severity, "warning": "bad memory"}
    report = {"tests": [{"results": [{"status": "Fail", "warnings": [warning]}]}]}
    program("dcgmi", f"echo '{json.dumps(report)}'; exit 226")
    fault = asyncio.run(trial.run_test([], program("own", script), 0))
    assert (fault and fault.message) == problem


def test_the_node_test_counts_efa_devices(tmp_path):
    (tmp_path / "uverbs0").touch()
    counted = Check(read=lambda: checks.efa(tmp_path, 4))
    fault = asyncio.run(trial.run_test([counted], tmp_path / "none", 0))
    assert fault.message == "it has 1 of 4 EFA devices"

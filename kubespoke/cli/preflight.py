"""`kubespoke preflight`: can this account hold this fleet?"""

import json
from collections import Counter
from dataclasses import asdict
from typing import Annotated

import typer

from kubespoke.cli.options import FleetOption, JsonOption


def preflight(
    file: FleetOption = None,
    as_json: JsonOption = False,
    policy: Annotated[
        bool,
        typer.Option("--policy", help="Only print the IAM policy that an operator needs. Offline."),
    ] = False,
) -> None:
    """Check the account's zones, images, instance types, CIDRs and quotas against the fleet."""
    from infra.fleet import load_fleet
    from kubespoke.operations.preflight.policy import operator_policy

    fleet = load_fleet(file)
    if policy:
        print(json.dumps(operator_policy(fleet), indent=2))
        return

    from rich.console import Console

    from infra.aws.account import LiveAccount
    from kubespoke.operations.preflight.checks import run_checks

    with Console(stderr=True).status(f"Asking AWS about {fleet.region}"):
        findings = list(run_checks(fleet, LiveAccount.of(fleet)))
    counts = Counter(finding.result for finding in findings)
    ok = counts["ok"] == len(findings)
    if as_json:
        print(json.dumps({"ok": ok, "checks": list(map(asdict, findings))}, indent=2))
    else:
        for finding in findings:
            print(f"{finding.result:9}{finding.check:15}{finding.message}")
            if finding.fix:
                print(f"{'':24}{finding.fix}")
        print(f"\n{counts['ok']} ok, {counts['failed']} failed, {counts['not run']} not run")
    raise typer.Exit(0 if ok else 1)

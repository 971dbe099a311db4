"""The operator channel, which every host's spec has."""

from dataclasses import replace

from control_plane.units import daemon
from infra.keys.joining import PROFILES, SERVING
from infra.keys.names import HOST_AUTHORITIES, OPERATOR_CA
from infra.plan import ports
from infra.plan.spec import BOOT_UNIT, CHANNEL, Certificate, HostSpec, trust_file


def with_channel(spec: HostSpec, role: str) -> HostSpec:
    leaf = Certificate(
        authority=HOST_AUTHORITIES[role],
        common_name=CHANNEL,
        server=True,
        profile=SERVING if role in PROFILES else None,
    )
    unit = daemon(
        "The operator channel",
        "agent.channel",
        port=ports.AGENT,
        certificate=CHANNEL,
        flags={
            "trust": trust_file(CHANNEL),
            "units": ",".join([BOOT_UNIT, CHANNEL, *spec.units]),
            "role": spec.role,
            "root": "/",
        },
    )
    return replace(
        spec,
        trust=spec.trust | {CHANNEL: [OPERATOR_CA]},
        certificates=spec.certificates | {CHANNEL: leaf},
        # Only root can ask systemd without D-Bus, which a sick host may have lost.
        # On an API host it reads the audit log, to tell who gets 429s.
        units=spec.units | {CHANNEL: replace(unit, as_root=True, reads_all=role == "api")},
    )

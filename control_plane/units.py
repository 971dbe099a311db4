"""The unit of one of the agent's own TLS servers."""

from infra.plan.spec import AGENT_DIRECTORY, Unit, certificate_file, key_file


def daemon(
    description: str, module: str, *, port: int, certificate: str, flags: dict[str, str]
) -> Unit:
    return Unit(
        description=description,
        # -S keeps the image's own libraries from shadowing or mixing with the agent's.
        command=["/usr/bin/python3", "-S", "-m", module],
        flags={
            "port": str(port),
            "certificate": certificate_file(certificate),
            "key": key_file(certificate),
            **flags,
        },
        address_flags=["address"],
        environment={"PYTHONPATH": AGENT_DIRECTORY},
    )

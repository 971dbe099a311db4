"""Letting a person onto the VPN, and shutting them out again."""

import re
from dataclasses import dataclass
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from infra.aws.account import LiveAccount
from infra.errors import BadInputError, KubespokeError
from infra.files import replacing
from infra.fleet import Fleet
from infra.fleet.problems import shown
from infra.keys.certificates import MAX_COMMON_NAME
from infra.plan.hub import plan_hub
from infra.vpn.ca import VpnCa
from infra.vpn.endpoint import Endpoint
from infra.vpn.record import Certificate


def person(typed: str) -> str:
    """In lower case, so that revoking `Ada` cannot miss a certificate of `ada`."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@+-]*", typed) or len(typed) > MAX_COMMON_NAME:
        raise BadInputError(
            f"{shown(typed)} is not a name of up to {MAX_COMMON_NAME} letters, digits and ._@+-; "
            "write one such as ada or ada@example.com"
        )
    return typed.lower()


@dataclass(frozen=True, kw_only=True)
class HubVpn:
    """The VPN as it is in the account, which may be behind the fleet file."""

    account: LiveAccount
    ca: VpnCa
    endpoint: Endpoint | None
    idle: str
    """Why no endpoint is taking certificates, or empty if one is."""

    @classmethod
    def find(cls, fleet: Fleet, account: LiveAccount) -> Self:
        endpoint = account.vpn_endpoint(fleet.name)
        return cls(
            account=account,
            ca=account.vpn_ca(plan_hub(fleet).names),
            endpoint=endpoint,
            idle=_why_idle(fleet, account, endpoint),
        )

    def issue(self, name: str, days: int, path: Path, *, force: bool) -> Certificate | None:
        """Writes a profile. With SAML it needs no certificate."""
        if not self.endpoint:
            raise KubespokeError(self.idle)
        profile, entry = self.endpoint.configuration().rstrip() + "\n", None
        try:
            _require_free(path, force=force)
            # The file comes first, so that a bad path leaves no certificate in the record.
            with replacing(path, 0o600) as draft:
                if not self.endpoint.saml:
                    pair, entry = self.ca.issue(name, timedelta(days=days))
                    profile += f"<cert>\n{pair.certificate}</cert>\n<key>\n{pair.key}</key>\n"
                    profile = f"# For {name}, until {entry.expires:%F %R} UTC\n{profile}"
                draft.write_text(profile)
                _require_free(path, force=force)
        except OSError as error:
            if not error.errno:
                raise  # boto's timeouts are OSErrors too
            raise BadInputError(
                f"cannot write {path}: {error.strerror}; name another file with --output"
            ) from None
        return entry

    def certificates(self) -> list[Certificate]:
        """The record outlives the endpoint, so a person can be revoked while there is none."""
        if self.idle and not self.ca.exists():
            raise KubespokeError(self.idle)
        return sorted(self.ca.record.read(), key=lambda c: (c.name, c.issued))

    def held_by(self, name: str) -> list[Certificate]:
        known = self.certificates()
        if held := [certificate for certificate in known if certificate.name == name]:
            return held
        if self.idle:
            raise KubespokeError(f"{name} has no VPN certificate, and {self.idle}")
        close = get_close_matches(name, {certificate.name for certificate in known}, n=1)
        hint = f"did you mean {close[0]}?" if close else "`kubespoke vpn list` shows who has one"
        raise BadInputError(f"{name} has no VPN certificate; {hint}")

    def revoke(self, name: str) -> int:
        """How many sessions it ended. Each step is safe to repeat, and none is skipped."""
        self.ca.record.revoke(name)
        # Looked for again: an endpoint made since then may have read the record before we wrote.
        endpoint = self.account.vpn_endpoint(self.ca.names.fleet)
        if not endpoint or endpoint.saml:
            return 0
        self.ca.enforce(endpoint)
        # Or the client would simply connect again.
        endpoint.await_revocation_list()
        sessions = endpoint.sessions().get(name, [])
        for session in sessions:
            endpoint.end_session(session)
        return len(sessions)

    def listing(self) -> list[dict[str, Any]]:
        """A certificate is `revoking` while the record has revoked it and the endpoint has not."""
        certificates = self.certificates()
        endpoint = None if self.idle else self.endpoint
        enforced = self.ca.enforced(endpoint) if endpoint else {}
        rows = []
        for each in certificates:
            waiting = endpoint and each.state == "revoked" and int(each.serial, 16) not in enforced
            state = "revoking" if waiting else each.state
            rows.append(each.model_dump(mode="json") | {"state": state})
        return rows


def _why_idle(fleet: Fleet, account: LiveAccount, endpoint: Endpoint | None) -> str:
    if endpoint:
        saml = "people sign in to the VPN with SAML; your identity provider says who may"
        return saml if endpoint.saml else ""
    if not fleet.hub.vpn:
        return f"the VPN of {fleet.name} is off; set `hub.vpn: true` and run `pulumi up -s hub`"
    missing = "VPN" if account.has_hub(fleet.name) else "hub"
    return (
        f"the {missing} of {fleet.name} is not up in {fleet.region} of account {account.id}; "
        "run `pulumi up -s hub`"
    )


def _require_free(path: Path, *, force: bool) -> None:
    if path.exists() and not path.is_file():
        raise BadInputError(f"{path} is not a plain file; name one with --output")
    if not force and (path.exists() or path.is_symlink()):
        raise BadInputError(f"{path} exists; name another with --output, or add --force")

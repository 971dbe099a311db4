"""API servers sign service accounts' tokens as an issuer whose keys AWS can read."""

from dataclasses import replace

from infra.plan.spec import HostSpec
from infra.release.oidc import OidcIssuer


def with_oidc_issuer(spec: HostSpec, issuer: OidcIssuer) -> HostSpec:
    """Also without pod roles, so that adding the first replaces no server and no pod's token."""
    unit = spec.units["kube-apiserver"]
    # The flag may be repeated, and the first signs. The one in `flags` keeps its tokens valid.
    command = [*unit.command, f"--service-account-issuer={issuer.url}"]
    return replace(spec, units=spec.units | {"kube-apiserver": replace(unit, command=command)})

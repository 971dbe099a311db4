"""How a stack reaches a cluster's API. Pulumi stores this, so it holds no credential."""

import base64
from datetime import UTC, datetime, timedelta
from typing import Any

from infra.aws.account import LiveAccount
from infra.client_tls import trusting
from infra.errors import KubespokeError
from infra.keys.certificates import issue
from infra.keys.names import KUBERNETES_CA
from infra.plan import ports
from infra.plan.names import ClusterNames
from infra.protocol.kubeconfig import kubeconfig_for
from kubespoke.operations.clients.credentials.access import balancer_name
from kubespoke.operations.clients.credentials.cas import operator_name, published_bundle, signing_ca
from kubespoke.operations.clients.credentials.credential import API_VERSION, Credential
from kubespoke.operations.clients.https import UnavailableError, call
from kubespoke.operations.clients.proxy import http_proxy, proxy_fault

LIFETIME = timedelta(hours=1)

_READY = "/readyz?exclude=etcd-override-0&exclude=etcd-override-readiness-0"
# `refresh` and `destroy` run the stored command, on whichever machine, in the project's folder.
_KUBESPOKE = ("-c", 'PATH=".venv/bin:$PATH" exec kubespoke "$@"', "kubespoke")


def reachable_kubeconfig(
    account: LiveAccount, names: ClusterNames, profile: str | None
) -> dict[str, Any]:
    host, bundle = balancer_name(account, names), published_bundle(account, names, KUBERNETES_CA)
    try:
        if call(host, ports.API_BALANCER, trusting(bundle), _READY)[0] != 200:
            raise UnavailableError(f"it is not ready; `kubespoke status {names.cluster}` says why")
    except UnavailableError as error:
        raise UnavailableError(
            f"the API of {names.cluster} cannot be used, so nothing was changed: {error}"
        ) from error
    _require_no_proxy_fault(host, bundle)
    return kubeconfig(f"https://{host}", bundle, account.id, names, profile)


def kubeconfig(
    server: str, bundle: str, account_id: str, names: ClusterNames, profile: str | None
) -> dict[str, Any]:
    name = names.cluster
    arguments = [account_id, names.region, names.fleet, name]
    arguments += [f"--profile={profile}"] if profile else []
    plugin = {
        "apiVersion": API_VERSION,
        "command": "sh",
        "args": [*_KUBESPOKE, "stack-credential", *arguments],
        "interactiveMode": "Never",
    }
    trust = base64.b64encode(bundle.encode()).decode()
    cluster = {"server": server, "certificate-authority-data": trust}
    return kubeconfig_for(name, cluster, {"exec": plugin})


def stack_credential(account_id: str, names: ClusterNames, profile: str | None) -> Credential:
    """Signed with the CA's key, since a new cluster may map nobody in `access`."""
    account = LiveAccount.connect(names.region, profile)
    if account.id != account_id:
        raise KubespokeError(
            f"{names.cluster} is in account {account_id}, but your AWS credentials are for "
            f"{account.id}; set AWS_PROFILE"
        )
    if http_proxy():  # `refresh` and `destroy` run no program that could have said so
        bundle = published_bundle(account, names, KUBERNETES_CA)
        _require_no_proxy_fault(balancer_name(account, names), bundle)
    ca = signing_ca(account, names, KUBERNETES_CA)
    expires = datetime.now(UTC) + LIFETIME
    certificate = issue(
        ca, operator_name(account), groups=["system:masters"], lifetime=LIFETIME, client=True
    )
    return Credential(certificate=certificate.certificate, key=certificate.key, expires=expires)


def _require_no_proxy_fault(host: str, bundle: str) -> None:
    if fault := proxy_fault(host, ports.API_BALANCER, bundle):
        raise KubespokeError(fault)

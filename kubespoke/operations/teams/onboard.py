"""A folder with all that a new person needs to run a first job."""

import shutil
from pathlib import Path

from infra.aws.account import LiveAccount
from infra.aws.failures import plain_errors
from infra.errors import BadInputError
from infra.files import write_file
from infra.fleet import Fleet
from infra.fleet.problems import shown
from infra.plan.addons import GroupPlan
from infra.plan.cluster import ClusterPlan
from kubespoke.operations.clients.credentials.access import issuer_of
from kubespoke.operations.clients.credentials.invitation import Invitation
from kubespoke.operations.vpn import HubVpn

VPN_DAYS = 365


def group_named(plan: ClusterPlan, name: str) -> GroupPlan:
    usable = {each.name: each for each in plan.addons.groups if identities_of(plan, each.name)}
    if name in usable and usable[name].namespaces:
        return usable[name]
    others = f"choose from {', '.join(usable)}, or " if usable else ""
    raise BadInputError(
        f"nobody can work in {plan.name} as {shown(name)}; {others}map an IAM role to it in "
        f"clusters.{plan.name}.access, give it a namespace, and run `kubespoke rollout`"
    )


def identities_of(plan: ClusterPlan, group: str) -> list[str]:
    return [arn for arn, groups in plan.access.items() if group in groups]


def onboard(fleet: Fleet, plan: ClusterPlan, person: str, group: GroupPlan, folder: Path) -> None:
    """It writes all of the folder, or none of it."""
    account = LiveAccount.of(fleet)
    invitation = Invitation.to(issuer_of(account, plan.names), group.namespaces[0])
    try:
        folder.mkdir(0o700)
    except OSError as error:
        raise BadInputError(
            f"cannot make {folder}: {error.strerror}; name a new folder with --output"
        ) from None
    try:
        write_file(folder / f"{plan.name}.json", invitation.encode(), 0o644)
        steps = _steps(plan, person, group, vpn=fleet.hub.vpn)
        write_file(folder / "README.md", steps.encode(), 0o644)
        if fleet.hub.vpn:  # last, so that a failure leaves no certificate in the record
            with plain_errors(f"issue a VPN profile to {person}"):
                vpn = HubVpn.find(fleet, account)
                vpn.issue(person, VPN_DAYS, folder / f"{person}.ovpn", force=False)
    except BaseException:
        shutil.rmtree(folder)
        raise


def _steps(plan: ClusterPlan, person: str, group: GroupPlan, *, vpn: bool) -> str:
    cluster, identities = plan.name, " or ".join(identities_of(plan, group.name))
    connect = f"Open {person}.ovpn in the AWS VPN Client, and connect"
    pool = min(plan.pools, key=lambda pool: not pool.gpu, default=None)
    where = f" --pool {pool.name}{' --gpus 1' if pool.gpu else ''}" if pool else ""
    return f"""\
# {cluster}, for {person}

1. Install the same kubespoke as your operator, and kubectl.
2. {connect if vpn else "Connect to the office's network"}.
3. Sign in to AWS as {identities}. It needs no permission there.
4. In this folder:

```sh
kubespoke kubeconfig --from {cluster}.json
kubespoke queue {cluster}
kubespoke job submit {cluster} hello --image docker.io/library/busybox:1.37.0 \\
    --launcher torchrun --nodes 1{where} -- echo hello
kubespoke job logs {cluster} hello --follow
```

Your jobs go to the namespace {group.namespaces[0]}.
`kubespoke job why {cluster} hello` says what one waits for.
"""

"""The Pulumi program. Whatever can refuse a stack does so before any resource is registered.

Each kind of stack imports its own components, since every module of an SDK costs time.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pulumi

from infra.aws.account import LiveAccount
from infra.aws.deployed import Deployed
from infra.aws.provider import connect, create_provider
from infra.errors import BadInputError, KubespokeError
from infra.fleet import Fleet, load_fleet, settings
from infra.fleet.file import FLEET_VARIABLE, FleetSource, read_text
from infra.fleet.identities import allowed_account, require_account
from infra.keys.proof import cluster_id
from infra.plan.addons import addons_stack
from infra.plan.cluster import plan_cluster
from infra.plan.company import CompanyRules
from infra.plan.hub import plan_hub
from kubespoke.operations.clients.credentials.stack import reachable_kubeconfig
from kubespoke.operations.clients.project import pin_toolchain
from spokes.guards import guard_stack

HUB_STACK = "hub"


@dataclass(frozen=True, kw_only=True)
class Stack:
    """What a project needs to add resources of its own."""

    kind: Literal["hub", "cluster", "addons"]
    cluster: str | None
    """None in the hub's stack."""
    outputs: Mapping[str, pulumi.Input[str]]
    options: pulumi.ResourceOptions
    """They hold the stack's provider: for the fleet's region, or for the cluster's API."""


def run(source: FleetSource | None = None) -> Stack:
    # `rollout` and `etcd replace` name the file that they deploy in this variable, and a rollback
    # names earlier settings. To obey the argument would deploy something else than they report.
    if source is not None and (named := os.environ.get(FLEET_VARIABLE)):
        pulumi.warn(f"{FLEET_VARIABLE} is set, so {named} is deployed, not the program's `fleet`")
        source = named
    try:
        if pin_toolchain(Path.cwd()):
            pulumi.info("Added `toolchain: pip` to Pulumi.yaml, to keep uv and Poetry off .venv")
        stack = _stack(load_fleet(source), read_text(source), pulumi.get_stack())
    except KubespokeError as error:
        # Pulumi prints a RunError without a traceback.
        raise pulumi.RunError(str(error)) from None
    for name, value in stack.outputs.items():
        pulumi.export(name, value)
    return stack


def _stack(fleet: Fleet, text: str, stack: str) -> Stack:
    if stack == HUB_STACK:
        return _hub(fleet)
    if stack in fleet.clusters:
        return _cluster(fleet, text, stack)
    addons = {addons_stack(name): name for name in fleet.clusters}
    if stack in addons:
        return _addons(fleet, text, addons[stack])
    raise BadInputError(
        f"the fleet {fleet.name} has no stack named {stack}; use one of "
        f"{', '.join([HUB_STACK, *fleet.clusters, *addons])}, "
        f"or add {stack.partition('.')[0]} under `clusters`"
    )


def _hub(fleet: Fleet) -> Stack:
    from hub import Hub

    plan, account = plan_hub(fleet), _guarded(fleet)
    # AWS would say so only once the working endpoint had been deleted to make way.
    if plan.vpn and (provider := plan.vpn.saml_provider) and f"::{account.id}:" not in provider:
        raise BadInputError(
            f"hub.saml_provider: {provider} is not in account {account.id}, where the VPN is; "
            "create the provider there"
        )
    options = _in_region(fleet, plan.rules)
    outputs = Hub(HUB_STACK, plan, account, options).outputs
    return Stack(kind="hub", cluster=None, outputs=outputs, options=options)


def _cluster(fleet: Fleet, text: str, name: str) -> Stack:
    from hub import HubLink
    from spokes import Spoke

    plan, account = plan_cluster(fleet, name), connect(fleet.region)
    Spoke.guard(name, plan, account)
    if not account.has_hub(fleet.name):
        raise KubespokeError(
            f"the hub of {fleet.name} is not up in {fleet.region} of account {account.id}; "
            "if `name` or `region` changed, put it back, and for a new fleet "
            f"run `pulumi up -s {HUB_STACK}` first"
        )
    if plan.vpn_groups and not account.has_saml_vpn(fleet.name):
        raise KubespokeError(
            f"clusters.{name}.vpn_groups needs a VPN with SAML, which the hub does not have yet; "
            f"run `pulumi up -s {HUB_STACK}` first"
        )
    hub_stack = f"{pulumi.get_organization()}/{pulumi.get_project()}/{HUB_STACK}"
    hub = HubLink.from_stack(pulumi.StackReference(HUB_STACK, stack_name=hub_stack))
    options = _in_region(fleet, plan.rules)
    outputs = Spoke(name, plan, hub, account, options).outputs | _settings(text, name)
    return Stack(kind="cluster", cluster=name, outputs=outputs, options=options)


def _addons(fleet: Fleet, text: str, name: str) -> Stack:
    from kubespoke.operations.addons import look_up
    from spokes.addons import catalog, stack
    from spokes.addons.pod_roles import with_deployed_roles

    plan, account = plan_cluster(fleet, name), _guarded(fleet)
    kubeconfig = reachable_kubeconfig(account, plan.names, pulumi.Config("aws").get("profile"))
    manifests = catalog.render(with_deployed_roles(plan, account), look_up(account, plan))
    identifier = cluster_id(account.id, plan.region, plan.fleet, name)
    options = pulumi.ResourceOptions(providers=[stack.create_provider(identifier, kubeconfig)])
    stack.Addons(name, manifests, options)
    return Stack(kind="addons", cluster=name, outputs=_settings(text, name), options=options)


def _settings(fleet_text: str, cluster: str) -> dict[str, pulumi.Input[str]]:
    return {settings.OUTPUT: settings.settings_of(fleet_text, cluster)}


def _guarded(fleet: Fleet) -> LiveAccount:
    account = connect(fleet.region)
    require_account(fleet.account, account.id)
    guard_stack(fleet, pulumi.get_stack(), account, Deployed.read())
    return account


def _in_region(fleet: Fleet, rules: CompanyRules) -> pulumi.ResourceOptions:
    provider = create_provider(fleet.region, allowed_account(fleet.account), rules.tags)
    return pulumi.ResourceOptions(providers=[provider])

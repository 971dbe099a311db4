"""`kubespoke plan`: the real preview of a stack, explained."""

from pathlib import Path

from infra.aws.account import LiveAccount
from infra.aws.deployed import Deployed
from infra.errors import BadInputError
from infra.fleet import Fleet, load_fleet
from infra.fleet.file import read_text
from infra.fleet.settings import settings_of
from infra.plan.addons import addons_stack
from infra.plan.cluster import plan_cluster
from kubespoke.operations.changes import pools
from kubespoke.operations.changes.effect import Changes
from kubespoke.operations.changes.explain import explain, explain_cluster
from kubespoke.operations.changes.kept import kept
from kubespoke.operations.changes.losses import losses
from kubespoke.operations.changes.steps import steps_of
from kubespoke.operations.clients.pulumi import HUB, Engine, Saved
from spokes.guards import guard_stack


def plan_stack(fleet: Fleet, file: Path, stack: str, *, refresh: bool) -> Changes:
    stacks = [HUB, *fleet.clusters, *map(addons_stack, fleet.clusters)]
    if stack not in stacks:
        raise BadInputError(f"{fleet.name} has no stack {stack}; choose from {', '.join(stacks)}")
    account, engine = LiveAccount.of(fleet), Engine(file, stack)
    return preview(account, engine, engine.saved(), file, refresh=refresh)


def refuse_as_the_program_would(
    account: LiveAccount, fleet: Fleet, stack: str, saved: Saved
) -> None:
    """Sooner than a preview, and as bad input."""
    guard_stack(fleet, stack, account, Deployed(saved.inputs, saved.settings))


def preview(
    account: LiveAccount, engine: Engine, saved: Saved, file: Path, *, refresh: bool
) -> Changes:
    """`file` is the fleet file that the engine uses."""
    refuse_as_the_program_would(account, fleet := load_fleet(file), engine.name, saved)
    steps = steps_of(engine.preview(refresh=refresh), saved.inputs, refreshed=refresh)
    if engine.name not in fleet.clusters:
        return explain(engine.name, steps)
    plan = plan_cluster(fleet, engine.name)
    touched = pools.touched(plan.name, steps)
    sizes = {pool: account.group_size(plan.names.pool_group(pool)) for pool in touched}
    lost = losses(saved.settings, settings_of(read_text(file), plan.name))
    lost += kept(plan.rules, saved.settings, saved.inputs)
    return explain_cluster(plan, steps, saved.inputs, sizes, lost)

"""Putting a cluster back on its last good settings. None of it needs the cluster to be healthy.

After a failure nobody has agreed to anything, not even with --yes, which was for the way forward.
So only what ends no pod, cuts no access and loses no data is taken back.
"""

from collections.abc import Iterable

from infra.errors import BadInputError, KubespokeError
from infra.plan.addons import addons_stack
from infra.release.support import minor_of
from kubespoke.operations.changes.effect import Changes
from kubespoke.operations.rollout.gate import SERVING, Gate
from kubespoke.operations.rollout.interfaces import Cluster, RolloutContext
from kubespoke.operations.rollout.record import Attempt, Settings
from kubespoke.operations.rollout.stack_run import Outcome, StackRun


def after_failure(turn: StackRun, cluster: Cluster) -> str:
    """Says what became of the cluster."""
    name, good = cluster.name, turn.record.good
    if obstacle := _obstacle(good, cluster.wanted):
        return f"It keeps the new settings: {obstacle}. Mend the cause, and roll out again."
    if good == cluster.wanted:
        return "These settings are its last good ones, so there is nothing to go back to."
    if turn.world.options.keep:
        return f"It keeps the new settings; `kubespoke rollout --rollback {name}` takes them back."
    assert good is not None
    try:
        return _go_back_unasked(turn, cluster, good)
    except KubespokeError as error:
        turn.world.clock.raise_if_stopped()
        again = f"`kubespoke rollout --rollback {name}` tries again."
        return f"Going back to its last good settings failed too: {error}\n{again}"


def roll_back(world: RolloutContext, cluster: Cluster) -> Outcome:
    with cluster.held():
        turn = StackRun(world, cluster.name)
        attempt = turn.record.attempt
        now = attempt.settings if attempt else cluster.deployed() or cluster.wanted
        if obstacle := _obstacle(turn.record.good, now):
            raise KubespokeError(f"{cluster.name} was left alone: {obstacle}")
        assert turn.record.good is not None
        _go_back_asking(turn, cluster, turn.record.good)
    if world.options.dry_run:
        return Outcome(cluster.name, "planned")
    message = "It is on its last good settings, and healthy. The fleet file was not changed."
    return Outcome(cluster.name, "rolled-back", message)


def _obstacle(good: Settings | None, now: Settings) -> str | None:
    if good is None:
        return "no rollout has seen it healthy on other settings"
    if minor_of(good.kubernetes) != minor_of(now.kubernetes):
        return (
            f"going back from Kubernetes {now.kubernetes} to {good.kubernetes} is unsafe, as the "
            "newer one may have stored what the older cannot read"
        )
    if now.etcd and good.etcd != now.etcd:
        return f"going back from etcd {now.etcd} to {good.etcd} is unsafe"
    return None


def _go_back_asking(turn: StackRun, cluster: Cluster, good: Settings) -> None:
    stacks, addons = turn.world.stacks, addons_stack(cluster.name)
    turn.enter("rollback")
    turn.recover(cluster.name)
    turn.show(changes := stacks.preview(cluster.name, good.cluster))
    if turn.world.options.dry_run:
        return
    turn.require_consent([changes])
    gate = _restore_hosts(turn, cluster, good, changes)
    turn.recover(addons)
    turn.show(changes := stacks.preview(addons, good.addons))
    turn.require_consent([changes], of=addons)
    turn.up(addons, good.addons)
    _finish(turn, gate)


def _go_back_unasked(turn: StackRun, cluster: Cluster, good: Settings) -> str:
    name, addons, ways = cluster.name, addons_stack(cluster.name), cluster.ways_back(good)
    harm = "would end pods, cut access or lose data"
    by_hand = f"`kubespoke rollout --rollback {name}` says what, and asks."
    turn.enter("rollback")
    if not (own := _first_harmless(turn, name, ((way, way.cluster) for way in ways))):
        return f"It keeps the new settings, since going back {harm}. {by_hand}"
    target, changes = own
    gate = _restore_hosts(turn, cluster, target, changes)
    later = ways[ways.index(target) :]
    if found := _first_harmless(turn, addons, ((way, way.addons) for way in later)):
        turn.up(addons, found[0].addons)
    _finish(turn, gate)
    said = "It is back on its last good settings, and healthy"
    if found and found[0] == good:
        return f"{said}. The fleet file still has the change."
    return f"{said}, but keeps the edits whose undoing {harm}. {by_hand}"


def _first_harmless(
    turn: StackRun, stack: str, ways: Iterable[tuple[Settings, str]]
) -> tuple[Settings, Changes] | None:
    """Each way comes with its fleet file for this stack."""
    turn.recover(stack)
    for way, fleet in ways:
        try:
            turn.show(changes := turn.world.stacks.preview(stack, fleet))
        except BadInputError as error:
            turn.enter("rollback", str(error))
        else:
            if not changes.dangers:
                return way, changes
    return None


def _restore_hosts(turn: StackRun, cluster: Cluster, target: Settings, changes: Changes) -> Gate:
    attempt = turn.record.attempt or Attempt(settings=cluster.deployed() or target)
    turn.remember(attempt=attempt)
    turn.enter("rollback", "updating its stack")
    turn.up(cluster.name, target.cluster)
    # Before the servers, which cannot come back while a member is down on a bad spec.
    if changes.etcd_behind or cluster.look(target).etcd_behind:
        turn.enter("rollback", "rolling etcd")
        with turn.updating(cluster.name):
            cluster.roll_etcd(target)
    gate = Gate(turn.world, cluster, target, attempt.alerts)
    turn.enter("rollback", "waiting for its servers")
    gate.wait(only=SERVING, mending=True)
    return gate


def _finish(turn: StackRun, gate: Gate) -> None:
    turn.enter("rollback", "checking the gate")
    gate.wait(mending=True)
    gate.smoke_test()
    turn.remember(attempt=None)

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


def after_failure(run: StackRun, cluster: Cluster) -> str:
    """Says what became of the cluster."""
    name, good = cluster.name, run.record.good
    if obstacle := _obstacle(good, cluster.wanted):
        return f"It keeps the new settings: {obstacle}. Fix the cause, and roll out again."
    if good == cluster.wanted:
        return "These settings are its last good ones, so there is nothing to go back to."
    if run.context.options.keep:
        return f"It keeps the new settings; `kubespoke rollout --rollback {name}` takes them back."
    assert good is not None
    try:
        return _go_back_unasked(run, cluster, good)
    except KubespokeError as error:
        run.context.clock.raise_if_stopped()
        again = f"`kubespoke rollout --rollback {name}` tries again."
        return f"Going back to its last good settings failed too: {error}\n{again}"


def roll_back(context: RolloutContext, cluster: Cluster) -> Outcome:
    with cluster.held():
        run = StackRun(context, cluster.name)
        attempt = run.record.attempt
        now = attempt.settings if attempt else cluster.deployed() or cluster.wanted
        if obstacle := _obstacle(run.record.good, now):
            raise KubespokeError(f"{cluster.name} was left alone: {obstacle}")
        assert run.record.good is not None
        _go_back_asking(run, cluster, run.record.good)
    if context.options.dry_run:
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


def _go_back_asking(run: StackRun, cluster: Cluster, good: Settings) -> None:
    stacks, addons = run.context.stacks, addons_stack(cluster.name)
    run.enter("rollback")
    run.recover(cluster.name)
    run.show(changes := stacks.preview(cluster.name, good.cluster))
    if run.context.options.dry_run:
        return
    run.require_consent([changes])
    gate = _restore_hosts(run, cluster, good, changes)
    run.recover(addons)
    run.show(changes := stacks.preview(addons, good.addons))
    run.require_consent([changes], of=addons)
    run.up(addons, good.addons)
    _finish(run, gate)


def _go_back_unasked(run: StackRun, cluster: Cluster, good: Settings) -> str:
    name, addons, ways = cluster.name, addons_stack(cluster.name), cluster.ways_back(good)
    harm = "would end pods, cut access or lose data"
    by_hand = f"`kubespoke rollout --rollback {name}` says what, and asks."
    run.enter("rollback")
    if not (own := _first_harmless(run, name, ((way, way.cluster) for way in ways))):
        return f"It keeps the new settings, since going back {harm}. {by_hand}"
    target, changes = own
    gate = _restore_hosts(run, cluster, target, changes)
    later = ways[ways.index(target) :]
    if found := _first_harmless(run, addons, ((way, way.addons) for way in later)):
        run.up(addons, found[0].addons)
    _finish(run, gate)
    said = "It is back on its last good settings, and healthy"
    if found and found[0] == good:
        return f"{said}. The fleet file still has the change."
    return f"{said}, but keeps the edits whose undoing {harm}. {by_hand}"


def _first_harmless(
    run: StackRun, stack: str, ways: Iterable[tuple[Settings, str]]
) -> tuple[Settings, Changes] | None:
    """Each way comes with its fleet file for this stack."""
    run.recover(stack)
    for way, fleet in ways:
        try:
            run.show(changes := run.context.stacks.preview(stack, fleet))
        except BadInputError as error:
            run.enter("rollback", str(error))
        else:
            if not changes.dangers:
                return way, changes
    return None


def _restore_hosts(run: StackRun, cluster: Cluster, target: Settings, changes: Changes) -> Gate:
    attempt = run.record.attempt or Attempt(settings=cluster.deployed() or target)
    run.remember(attempt=attempt)
    run.enter("rollback", "updating its stack")
    run.up(cluster.name, target.cluster)
    # Before the servers, which cannot come back while a member is down on a bad spec.
    if changes.etcd_behind or cluster.health(target).etcd_behind:
        run.enter("rollback", "rolling etcd")
        with run.updating(cluster.name):
            cluster.roll_etcd(target)
    gate = Gate(run.context, cluster, target, attempt.alerts)
    run.enter("rollback", "waiting for its servers")
    gate.wait(only=SERVING, repairing=True)
    return gate


def _finish(run: StackRun, gate: Gate) -> None:
    run.enter("rollback", "checking the gate")
    gate.wait(repairing=True)
    gate.smoke_test()
    run.remember(attempt=None)

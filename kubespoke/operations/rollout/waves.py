"""The order of a rollout: the hub, then wave after wave, until one fails."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial

from infra.errors import BadInputError, KubespokeError
from infra.fleet import Fleet
from kubespoke.operations.rollout.gate import GateError
from kubespoke.operations.rollout.interfaces import Cluster, Event, RolloutContext, StoppedError
from kubespoke.operations.rollout.stack_run import Outcome
from kubespoke.operations.rollout.update import advance

Waves = Mapping[int, Sequence[str]]


def choose(fleet: Fleet, only: Sequence[str], until: int | None) -> Waves:
    for name in only:
        if name not in fleet.clusters:
            known = ", ".join(fleet.clusters)
            raise BadInputError(f"{fleet.name} has no cluster {name}; choose from {known}")
    numbers = sorted({cluster.wave for cluster in fleet.clusters.values()})
    if until is not None and until not in numbers:
        known = ", ".join(map(str, numbers))
        raise BadInputError(f"{fleet.name} has no wave {until}; choose from {known}")
    waves: dict[int, list[str]] = {}
    for wave, name in sorted((cluster.wave, name) for name, cluster in fleet.clusters.items()):
        if until is not None and wave > until:
            if name in only:
                raise BadInputError(f"{name} is in wave {wave}, after --until {until}; drop one")
        elif name in only or not only:
            waves.setdefault(wave, []).append(name)
    return waves


def roll_out(
    context: RolloutContext, first: Sequence[Outcome], waves: Waves, clusters: Mapping[str, Cluster]
) -> list[Outcome]:
    """`first` is how the hub fared. A cluster that has begun goes on when another fails."""
    outcomes, halt = list(first), threading.Event()

    def take_turn(name: str) -> Outcome:
        if halt.is_set():
            return conclude(context, name, partial(Outcome, name, "untouched"))
        outcome = conclude(context, name, partial(advance, context, clusters[name]))
        if not outcome.ok:
            halt.set()
        return outcome

    asking = context.options.approve and not context.options.dry_run
    for index, (number, names) in enumerate(waves.items()):
        if not all(outcome.ok for outcome in outcomes):
            halt.set()
        if asking and index and not halt.is_set():
            question = f"Go on to wave {number} ({', '.join(names)})?"
            if not context.reporter.agrees(question, dangerous=False):
                halt.set()
        with ThreadPoolExecutor(context.options.parallel) as pool:
            outcomes += pool.map(take_turn, names)
    return outcomes


def conclude(context: RolloutContext, stack: str, work: Callable[[], Outcome]) -> Outcome:
    try:
        try:
            outcome = work()
        except KubespokeError as error:
            context.clock.raise_if_stopped()
            faults = error.faults if isinstance(error, GateError) else ()
            outcome = Outcome(stack, "failed", str(error), faults)
    except StoppedError:
        outcome = Outcome(stack, "stopped", "Run the same command again to go on.")
    details = {"faults": list(map(asdict, outcome.faults))} if outcome.faults else {}
    context.reporter.tell(Event(stack, outcome.state, outcome.message, details))
    return outcome

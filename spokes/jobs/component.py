"""A job as a Pulumi component, for a program of your own."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import pulumi

from infra.aws.component import Component
from infra.aws.deployed import Deployed
from infra.errors import KubespokeError
from infra.fleet import load_fleet
from infra.fleet.file import FleetSource
from infra.plan.cluster import plan_cluster
from infra.plan.manifests import Manifest
from infra.protocol.jobs import GRACE_SECONDS, LAUNCHER_VARIABLE, Launcher
from infra.protocol.objects import GPU, quantity
from spokes.addons.stack import register
from spokes.jobs.manifests import render
from spokes.jobs.plan import JobSpec, plan_job

_ARGUMENTS_ANNOTATION = "kubespoke.io/arguments"
_VARIABLES_ANNOTATION = "kubespoke.io/variables"
_LIMITS = ("retries", "max_seconds", "hang_seconds")
"""They change while the job runs on."""


class TrainingJob(Component):
    """What `kubespoke job submit` creates. `settings` are the other fields of a JobSpec.

    A variable whose value is an Output, as a secret of the stack's configuration is, goes into a
    Secret. Text that the program holds anyway is in the pods' spec.
    """

    def __init__(
        self,
        name: str,
        *,
        cluster: str,
        provider: pulumi.ProviderResource,
        fleet: FleetSource | None = None,
        env: Mapping[str, str | pulumi.Output[str]] | None = None,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Any,
    ) -> None:
        given = (env or {}).items()
        plain = {key: value for key, value in given if not isinstance(value, pulumi.Output)}
        hidden = {key: value for key, value in given if isinstance(value, pulumi.Output)}
        spec = JobSpec(name=name, env=plain, secret_env=dict.fromkeys(hidden, ""), **settings)
        try:
            plan = plan_job(plan_cluster(load_fleet(fleet), cluster).info, spec)
        except KubespokeError as error:
            raise pulumi.RunError(f"job {name}: {error}") from None
        super().__init__("TrainingJob", name, opts)
        # A changed job is a new run under the same names, which resumes from its checkpoint.
        anew = {"provider": provider, "delete_before_replace": True}
        *secrets, script, gang, members = render(plan)
        digest = _digest(settings | {"env": plain, "secret_env": sorted(hidden)})
        members["metadata"]["annotations"][_ARGUMENTS_ANNOTATION] = digest
        # The pods also follow from the fleet file and from kubespoke, and neither may end a run.
        asked_before = _is_deployed(members, spec)
        script_kept, pods_kept = (["data"], ["spec.template.spec"]) if asked_before else ([], [])
        for_script = self.child(replace_on_changes=["data"], ignore_changes=script_kept, **anew)
        first = [
            register(script, for_script),
            register(gang, self.child(provider=provider)),
        ]
        for secret in secrets:
            secret["stringData"] = pulumi.Output.secret(hidden)
            # The provider gives the values back as `data`.
            guarded = self.child(
                replace_on_changes=["stringData"], additional_secret_outputs=["data"], **anew
            )
            created: Any = register(secret, guarded)
            # A new value makes a new Secret, whose uid makes a new run. A hash could be guessed at.
            uid = created.metadata.apply(lambda about: about.get("uid"))  # a preview has none
            members["spec"]["template"]["metadata"]["annotations"] = {_VARIABLES_ANNOTATION: uid}
        options = self.child(
            depends_on=first,
            replace_on_changes=["spec"],
            # The controller takes the replicas to 0 while the job is queued, and when it ends.
            ignore_changes=["spec.replicas", *pods_kept],
            **anew,
        )
        register(members, options)
        self.checkpoint = plan.spec.checkpoint
        # Without any output, a preview could not read the deployed digest.
        pulumi.export(f"{spec.namespace}/{name}", {"checkpoint": self.checkpoint})
        self.register_outputs({"checkpoint": self.checkpoint})


def _digest(arguments: Mapping[str, Any]) -> str:
    """Of those that the pods follow from."""
    of_pods = {key: value for key, value in arguments.items() if key not in _LIMITS}
    return hashlib.sha256(json.dumps(of_pods, sort_keys=True, default=dict).encode()).hexdigest()


def _is_deployed(members: Manifest, spec: JobSpec) -> bool:
    """Whether the stack has this job, from the same arguments."""
    stateful_sets = Deployed.read().of(":TrainingJob$kubernetes:apps/v1:StatefulSet")
    if not (old := stateful_sets.get(f"{spec.namespace}/{spec.name}")):
        return False
    if digest := old["metadata"]["annotations"].get(_ARGUMENTS_ANNOTATION):
        return bool(digest == members["metadata"]["annotations"][_ARGUMENTS_ANNOTATION])
    # Before it had a digest, a job's limits were its arguments alone.
    limits = {**spec.resources, **({GPU: str(spec.gpus)} if spec.gpus else {})}
    [container] = old["spec"]["template"]["spec"]["containers"]
    had = (container.get("resources") or {}).get("limits") or {}
    # Nor could it have had any of these.
    plain = (spec.launcher, spec.secrets, spec.grace_seconds) == (Launcher.MPI, (), GRACE_SECONDS)
    same = _asked(old, spec) == _asked(members, spec) and _amounts(had) == _amounts(limits)
    return plain and same


def _asked(members: Mapping[str, Any], spec: JobSpec) -> list[object]:
    """What a job's arguments decide of its pods, but for their resources."""
    pod = members["spec"]["template"]["spec"]
    [container] = pod["containers"]
    ours = {"KUBESPOKE_ADDRESS", "KUBESPOKE_CHECKPOINT_PLACES", LAUNCHER_VARIABLE}
    ours |= set() if spec.checkpoint else {"KUBESPOKE_CHECKPOINT"}
    env = {e["name"]: e.get("value") or "" for e in container["env"] if e["name"] not in ours}
    keys = ("nodeSelector", "serviceAccountName", "priorityClassName")
    return [container["image"], container["args"], env, *map(pod.get, keys)]


def _amounts(limits: Mapping[str, str]) -> dict[str, object]:
    """The API gives 1024Mi back as 1Gi."""
    return {name: quantity(amount) for name, amount in limits.items()}

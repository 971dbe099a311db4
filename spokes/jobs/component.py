"""A job as a Pulumi component, for a program of your own."""

from pathlib import Path
from typing import Any

import pulumi

from infra.aws.component import Component
from infra.errors import KubespokeError
from infra.fleet import load_fleet
from infra.plan.cluster import plan_cluster
from spokes.addons.stack import register
from spokes.jobs.manifests import render
from spokes.jobs.plan import JobSpec, plan_job


class TrainingJob(Component):
    """What `kubespoke job submit` creates. `settings` are the other fields of a JobSpec."""

    def __init__(
        self,
        name: str,
        *,
        cluster: str,
        provider: pulumi.ProviderResource,
        fleet: Path | None = None,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Any,
    ) -> None:
        try:
            plan = plan_job(
                plan_cluster(load_fleet(fleet), cluster), JobSpec(name=name, **settings)
            )
        except KubespokeError as error:
            raise pulumi.RunError(f"job {name}: {error}") from None
        super().__init__("TrainingJob", name, opts)
        # A changed job is a new run under the same names, which resumes from its checkpoint.
        anew = {"provider": provider, "delete_before_replace": True}
        script, gang, members = render(plan)
        first = [
            register(script, self.child(replace_on_changes=["data"], **anew)),
            register(gang, self.child(provider=provider)),
        ]
        options = self.child(
            depends_on=first,
            replace_on_changes=["spec"],
            ignore_changes=["spec.replicas"],  # the controller takes it to 0 when the job ends
            **anew,
        )
        register(members, options)
        self.checkpoint = plan.spec.checkpoint
        self.register_outputs({"checkpoint": self.checkpoint})

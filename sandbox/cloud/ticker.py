"""What the account does by itself as time passes."""

from collections.abc import Iterator

from moto.autoscaling.models import autoscaling_backends
from moto.cloudwatch.models import cloudwatch_backends
from moto.ec2.models import ec2_backends
from moto.elbv2.models import elbv2_backends

from sandbox.cloud import alarms, targets
from sandbox.cloud.clients import ACCOUNT_ID
from sandbox.cloud.ec2.reservations import reclaim_instances

TICK_SECONDS = 0.2


def tick(now: float) -> Iterator[str]:
    """Yields a region each time that its instances or targets change."""
    for region, elb in list(elbv2_backends[ACCOUNT_ID].items()):
        for group in elb.target_groups.values():
            if targets.step(group, now):
                yield region
    for cloudwatch in list(cloudwatch_backends[ACCOUNT_ID].values()):
        for alarm in cloudwatch.alarms.values():
            alarms.step(alarm, now)
    for region, ec2 in list(ec2_backends[ACCOUNT_ID].items()):
        if reclaim_instances(ec2, now):
            yield region
    for region, scaling in list(autoscaling_backends[ACCOUNT_ID].items()):
        for record in scaling.autoscaling_groups.values():
            if record.scaler.step(now):  # type: ignore[attr-defined]  # given by a mend
                yield region

"""An Auto Scaling group's latest instance refresh, and what stands in its way."""

import re
from dataclasses import replace

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import plain_errors
from infra.plan.names import ClusterNames
from infra.protocol.api_host import read_launch_failure
from kubespoke.operations.pools.groups import Groups
from kubespoke.operations.status.snapshot import Refresh

_ASKED = 3


def latest_refresh(account: LiveAccount, names: ClusterNames, role: str) -> Refresh | None:
    group = names.group(role)
    with plain_errors(f"read the instance refreshes of {names.cluster}"):
        scaling = account.session.client("autoscaling", config=PATIENT)
        answer = scaling.describe_instance_refreshes(AutoScalingGroupName=group, MaxRecords=1)
        if not answer["InstanceRefreshes"]:
            return None
        latest = answer["InstanceRefreshes"][0]
        refresh = Refresh(
            status=latest["Status"],
            reason=latest.get("StatusReason", ""),
            percent=latest.get("PercentageComplete", 0),
        )
        if refresh.status not in ("InProgress", "Failed") or "StartTime" not in latest:
            return refresh

        failed = []
        for launch in Groups(account, names).launches(group):
            if launch["StartTime"] < latest["StartTime"] or launch["StatusCode"] == "Successful":
                break
            failed.append(launch)
        if not failed:
            return refresh
        # The last host may have been called off before it had anything to say.
        hosts = re.findall(r"\bi-[0-9a-f]+", " ".join(each["Description"] for each in failed))
        s3, bucket = account.session.client("s3", config=PATIENT), names.bucket(account.id)
        words = ((host, read_launch_failure(s3, bucket, host)) for host in hosts[:_ASKED])
        return replace(
            refresh,
            failed_launch=failed[0].get("StatusMessage", failed[0]["StatusCode"]),
            last_words=next((f"On {host}, {said}" for host, said in words if said), None),
        )

"""What the scheduler, its add-ons, the controllers and jobs agree on."""

from infra.protocol.objects import Object

GANG_LABEL = "scheduling.x-k8s.io/pod-group"
"""On a gang's pods. Its value names their PodGroup of Coscheduling's kind."""
JOB_LABEL = "kubespoke.io/job"
"""On a job's objects and pods. Its value is the job's name."""
ROUND_LABEL = "kubespoke.io/round"
"""On a job's pods, from the second round on."""
ADMITTED_LABEL = "kubespoke.io/admitted"
"""On the pods of a job that Kueue has admitted. In a team's queue, the API takes no others."""
HELD_LABEL = "kubespoke.io/awaits-quota"
"""On the PodGroup of a gang that gets no pods until its ResourceQuota has room for all."""

COSCHEDULING_API = "scheduling.x-k8s.io/v1alpha1"
NATIVE_API = "scheduling.k8s.io/v1beta1"
"""Each has a kind PodGroup."""

JOBS_USER = "system:kubespoke-jobs"
GANGS_USER = "system:kubespoke-gangs"

BACKOFF_SECONDS = 3
"""A gang that does not fit rests this long. With none, it would reserve and release the free
nodes without pause, and keep smaller work off them. A gang that fits may start this much later."""

LEAST_QPS = 200
"""The scheduler binds a whole gang at once, and marks all of its pods when it turns one away."""


def wait_seconds(members: int) -> int:
    """How long a gang keeps its reservations: enough to place it at a slow 25 pods a second."""
    return 10 + members // 25


def min_count(group: Object) -> int:
    """Of a native PodGroup. It is 0 for one whose pods are scheduled one by one."""
    return int(group["spec"]["schedulingPolicy"].get("gang", {}).get("minCount", 0))

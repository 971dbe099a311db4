"""What a monitor may do in AWS."""

from control_plane.monitor.routing import secret_names, topic_name
from control_plane.policies import Policies, Statement, allow
from infra.fleet.receivers.credentials import stored_prefix
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import HostSpec


def monitor_statements(plan: ClusterPlan, policies: Policies, spec: HostSpec) -> list[Statement]:
    topics = (topic_name(plan.names, purpose) for purpose in ("alerts", "heartbeat"))
    statements = [
        *policies.boot(spec),
        *policies.attach_volume("monitor"),
        policies.ship_logs("monitor"),
        policies.in_region("ec2:DescribeInstances"),
        policies.in_region("ec2:DescribeAvailabilityZones"),
        allow("sns:Publish", (policies.arn("sns", topic) for topic in topics)),
    ]
    # One pattern for the stored credentials, since a role's policies may have 10,240 characters.
    stored = stored_prefix(plan.names)
    if names := sorted({f"{stored}*" if n.startswith(stored) else n for n in secret_names(plan)}):
        # Secrets Manager adds six random characters to a secret's ARN.
        secrets = (policies.arn("secretsmanager", f"secret:{name}-??????") for name in names)
        statements.append(allow("secretsmanager:GetSecretValue", secrets))
    return statements

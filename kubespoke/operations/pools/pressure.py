"""Whether the API is turning requests away, so that no more nodes should join."""

from contextlib import suppress

from infra.aws.account import LiveAccount
from infra.errors import KubespokeError
from infra.plan.cluster import ClusterPlan
from infra.protocol.scaling import RECENT_SECONDS, STRAY
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.hosts import cluster_hosts
from kubespoke.operations.clients.prometheus import metrics_of
from kubespoke.operations.status.asking import Inquiry, Unknown
from kubespoke.operations.status.host_questions import HostQuestions, merged


def throttling(account: LiveAccount, plan: ClusterPlan) -> str | None:
    """The audit logs tell at once, but leave out heartbeats. The monitor sees those, but later."""
    hosts, inquiry = cluster_hosts(account, plan.names, ("api", "monitor")), Inquiry(15)
    questions = HostQuestions(Channels(account), inquiry)
    asked = [inquiry.ask(questions.throttled, h, RECENT_SECONDS) for h in hosts if h.role == "api"]

    rates, limits = None, plan.monitor.thresholds
    for monitor in (host for host in hosts if host.role == "monitor"):
        with suppress(KubespokeError):
            rates = metrics_of(account, plan.names, monitor).error_rates()
    logs = [log for answer in asked if not isinstance(log := answer.get(), Unknown)]

    clients = merged(logs)
    if sum(client.count for client in clients) > STRAY:
        return f"the API returns 429s, most of them to {clients[0].user}"
    if rates and rates.requests >= limits.api_min_requests:
        if 100 * rates.throttled > limits.api_429_percent:
            return f"the API returns 429s, to more than {limits.api_429_percent:g}% of requests"
    elif not rates and not logs:
        return "neither the monitor nor an API host says whether the API returns 429s"
    return None

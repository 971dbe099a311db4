"""Smoke tests of several clusters at once."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from infra.aws.account import LiveAccount
from infra.errors import KubespokeError
from infra.plan.cluster import ClusterPlan
from kubespoke.operations.clients.credentials.access import break_glass_access
from kubespoke.operations.clients.credentials.kubeconfig import Access
from kubespoke.operations.clients.https import HubUnreachableError
from kubespoke.operations.clients.kubernetes import api_through
from kubespoke.operations.smoke.trial import Check, SmokeReport, smoke_test

_AT_ONCE = 32


def smoke_test_all(
    account: LiveAccount, plans: Iterable[ClusterPlan], *, required: bool
) -> list[SmokeReport]:
    """Unless they are `required`, a cluster that we have no way into is skipped."""

    def untested(
        plan: ClusterPlan, error: KubespokeError, *, fails: bool = required
    ) -> SmokeReport:
        check = Check("api", "failed" if fails else "skipped", str(error))
        return SmokeReport(cluster=plan.name, checks=(check,))

    def test(plan: ClusterPlan, access: Access) -> SmokeReport:
        try:
            with api_through(access) as api:
                return smoke_test(api, plan)
        except HubUnreachableError as error:
            return untested(plan, error)
        except KubespokeError as error:
            return untested(plan, error, fails=True)  # there is a way in, and no API at its end

    reports: list[Future[SmokeReport]] = []
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for plan in plans:
            try:
                # In this thread, since a boto3 session cannot be shared.
                access = break_glass_access(account, plan.names, plan.name)
                reports.append(pool.submit(test, plan, access))
            except KubespokeError as error:
                reports.append(pool.submit(untested, plan, error))
    return [report.result() for report in reports]

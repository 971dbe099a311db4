from unittest import mock

import pytest

from infra.errors import KubespokeError
from kubespoke.operations.clients.https import HubUnreachableError, UnavailableError
from kubespoke.operations.smoke import fleet
from tests.fleets import plan_of


@pytest.mark.parametrize(
    ("step", "error", "by_default"),
    [
        ("break_glass_access", KubespokeError("cannot read the key"), "skipped"),
        ("api_through", HubUnreachableError("nothing came back"), "skipped"),
        ("api_through", UnavailableError("nothing serves"), "failed"),
    ],
)
def test_only_a_cluster_with_no_way_in_is_skipped_and_not_if_required(step, error, by_default):
    steps = {"break_glass_access": mock.Mock(), step: mock.Mock(side_effect=error)}
    for required, verdict in ((False, by_default), (True, "failed")):
        with mock.patch.multiple(fleet, **steps):
            [report] = fleet.smoke_test_all(None, [plan_of("alpha")], required=required)
        assert report.checks == (("api", verdict, str(error)),)
        assert report.ok == (verdict == "skipped")

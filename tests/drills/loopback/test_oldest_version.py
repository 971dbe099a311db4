import pytest

from tests.component.conftest import account, emulator, new_cluster  # noqa: F401
from tests.component.control_plane.test_versions import check_it_runs


@pytest.mark.slow
def test_the_oldest_minor_runs_from_its_spec(new_cluster):  # noqa: F811
    check_it_runs(new_cluster, "1.32.3")

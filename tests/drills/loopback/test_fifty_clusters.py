import pytest

from tests.unit.kubespoke.isolation.test_random_fleets import check_fleet, workers  # noqa: F401


@pytest.mark.slow
def test_fifty_clusters_are_isolated_until_one_piece_is_broken(workers, tmp_path):  # noqa: F811
    check_fleet(workers, tmp_path, number=1, count=50, way_in="certificates")

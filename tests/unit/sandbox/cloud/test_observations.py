from sandbox.cloud.observations import STATUS_CHECK_SECONDS, Observations


def test_a_host_is_impaired_once_it_has_been_frozen_for_long_enough_and_until_it_thaws():
    observed = Observations()
    observed.take({"probes": {}, "frozen": ["i-1"]}, now=0)
    observed.take({"probes": {}, "frozen": ["i-1", "i-2"]}, now=10)
    assert not observed.is_impaired("i-1", STATUS_CHECK_SECONDS - 1)
    assert observed.is_impaired("i-1", STATUS_CHECK_SECONDS)
    assert not observed.is_impaired("i-2", STATUS_CHECK_SECONDS)
    observed.take({"probes": {}, "frozen": []}, now=100)
    assert not observed.is_impaired("i-1", 100)

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from agent.api.jobs.placement import closest, narrowed
from infra.protocol.topology import layer_label

SWITCHES = st.tuples(*(st.sampled_from(names) for names in ("ab", "cd", "efg")))


def spans(switches):
    return [len({each[:layer] for each in switches}) for layer in (1, 2, 3)]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(SWITCHES, st.integers(1, 6), min_size=1, max_size=9), st.data())
def test_no_other_choice_spans_fewer_switches(free, data):
    size = data.draw(st.integers(1, sum(free.values())))
    every = (each for count in range(len(free)) for each in combinations(free, count + 1))
    best = min(spans(each) for each in every if sum(map(free.get, each)) >= size)
    chosen = closest(free, size)
    assert (sum(map(free.get, chosen)) >= size, spans(chosen)) == (True, best)


def test_a_small_job_leaves_the_large_switch_to_a_larger_one():
    assert closest({("a", "x"): 16, ("a", "y"): 3, ("a", "z"): 1}, 2) == {("a", "y")}


def test_a_place_is_added_to_a_jobs_own_affinity_and_taken_out_again():
    own = [{"matchExpressions": [{"key": "able", "operator": "Exists"}]}]
    place = [{"key": layer_label(n), "operator": "In", "values": ["s"]} for n in (2, 3)]
    placed = narrowed(own, place)
    assert [term["matchExpressions"][1] for term in placed] == place
    assert narrowed(placed, []) == own

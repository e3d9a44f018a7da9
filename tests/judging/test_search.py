"""The search for the first node whose part fails."""

from hypothesis import given
from hypothesis import strategies as st

from conformance.judging.search import first_failing


@st.composite
def graphs(draw):
    return [
        draw(st.sets(st.integers(0, at - 1), max_size=2)) if at else set() for at in range(draw(st.integers(1, 20)))
    ]


def leading_to(needs, tips):
    found = set(tips)
    for position in reversed(range(len(needs))):
        found |= needs[position] if position in found else set()
    return found


@given(graphs(), st.data())
def test_it_finds_a_faulty_node_before_which_all_is_well_whatever_the_hint(needs, data):
    nodes = st.sets(st.sampled_from(range(len(needs))))
    faulty, likely = data.draw(nodes), data.draw(nodes)
    found = first_failing(needs, lambda tips: bool(leading_to(needs, tips) & faulty), range(len(needs)), likely)
    assert leading_to(needs, [found]) & faulty == {found} if faulty else found is None

"""A sample of the benchmark in which the oracles confirm what the pr tier was chosen for."""

import importlib
from contextlib import closing

import pytest
from paths import ROOT

from conformance.core.description import Limits
from conformance.judging.oracles import Oracles


@pytest.fixture(scope="module")
def idle_items():
    with pytest.MonkeyPatch.context() as patch, closing(Oracles(Limits())) as oracles:
        patch.syspath_prepend(ROOT / "benchmarks")
        script = importlib.import_module("what_matters")

        def find(operator, tier):
            fates = script.fates_of(operator, tier, oracles)
            assert fates
            return {item for item, (fate, _) in fates.items() if fate not in script.FATES[:2]}

        yield find


@pytest.mark.parametrize("operator", ["ReduceL1", "GeGLU", "GridSample", "Imputer", "MaxUnpool", "Pad", "Gemm"])
def test_everything_matters_in_the_pr_tier(idle_items, operator):
    assert idle_items(operator, "pr") == set()


def test_the_proof_finds_what_is_idle_or_never_set(idle_items):
    assert idle_items("ReduceL1", "quick") == {"keepdims", "noop_with_empty_axes"}
    assert idle_items("TopK", "pr") == {"sorted"}

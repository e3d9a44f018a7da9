"""Results and runs in memory, for the tests of baselines and diffs."""

from pathlib import Path

from hypothesis import strategies as st

from conformance.core.description import RunDescription
from conformance.core.result import Result
from conformance.failures.verdicts import Stage, Verdict
from conformance.results import run

ABOUT = {"env": "linux", "os": "linux", "emulated": False, "python": "3", "selection": {}, "importers": ["tvm"]}


def result(case="a", verdict="pass", stage="compare", digest="d", importer="tvm"):
    return Result(case, digest, importer, verdict, stage)


def run_of(*results, **about):
    return run.Run(
        Path("run"), RunDescription.from_json({**ABOUT, "complete": True, **about}), {r.key: r for r in results}
    )


runs = st.lists(
    st.builds(
        result,
        case=st.text(st.characters(codec="utf-8") | st.sampled_from("a/ "), min_size=1, max_size=40),
        verdict=st.sampled_from(list(Verdict)[:-1]),
        stage=st.sampled_from(Stage),
        importer=st.sampled_from(["tvm", "my importer"]),
    )
).map(lambda results: run_of(*results))

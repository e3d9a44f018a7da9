"""Run folders and diffs."""

import json

import pytest
from hypothesis import given
from made_results import ABOUT, result, run_of, runs
from paths import RELEASED

from conformance.core.description import RunDescription
from conformance.core.errors import SuiteError
from conformance.results import baseline_file, run
from conformance.results.diff import diff, under_successors_names
from conformance.results.expectations import expected_of
from conformance.results.shards import merge

FORMAT_1 = RELEASED / "1d96498" / "wine_run"


def write(folder, *results, complete=True, resume=False, **about):
    writer = run.RunWriter(folder, RunDescription.from_json({**ABOUT, **about}), resume)
    writer.add(list(results))
    writer.finish(complete)


@given(runs, runs)
def test_a_diff_is_symmetric(a, b):
    forth, back = diff(a, b), diff(b, a)
    assert diff(a, a).is_empty
    assert (forth.added, forth.verdicts) == (back.removed, [(new, old) for old, new in back.verdicts])


def test_relay_is_compared_with_the_frontend_that_replaced_it():
    def of(**verdicts):
        results = [result(verdict=verdict, importer=name.replace("_", "-")) for name, verdict in verdicts.items()]
        return merge([run_of(*results, importers=[])])

    then, now, both = of(tvm_relay="error"), of(tvm="pass"), of(tvm_relay="error", tvm="crash")
    assert [(a.verdict, b.verdict) for a, b in diff(under_successors_names(then, now), now).verdicts] == [
        ("error", "pass")
    ]
    assert all(under_successors_names(a, b) is a for a, b in [(now, then), (then, then), (then, both), (both, now)])


def test_a_diff_keeps_verdicts_apart_from_added_removed_and_changed_cases():
    a = run_of(result("fixed", "error"), result("moved", "error", "import"), result("gone"), result("new bytes"))
    b = run_of(
        result("fixed"), result("moved", "error", "run"), result("new"), result("new bytes", "crash", digest="e")
    )
    found = diff(a, b)
    assert [(old.state, new.state) for old, new in found.verdicts] == [
        ("error at compare", "pass"),
        ("error at import", "error at run"),
    ]
    assert (found.added, found.removed, found.changed) == (["new"], ["gone"], ["new bytes"])


def test_files_saved_on_windows_read_the_same(tmp_path):
    for path in FORMAT_1.iterdir():
        (tmp_path / path.name).write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert baseline_file.read(tmp_path / "baseline.toml") == baseline_file.read(FORMAT_1 / "baseline.toml")
    assert run.read(tmp_path).results == run.read(FORMAT_1).results


def test_format_1_stays_readable():
    """The files in 1d96498/ are released. Never rewrite them."""
    stored, expected = run.read(FORMAT_1), baseline_file.read(FORMAT_1 / "baseline.toml")
    assert (stored.about.label, len(stored.results)) == ("windows (Wine)", 8)
    accepted = stored.results["regressions/concat/concat-dims-symbolic", "opencv"]
    assert (accepted.state, accepted.evidence) == ("pass", "onnxruntime+reference")
    assert all(r.state in expected_of(expected.expected, r).states for r in stored.results.values())
    assert len(expected_of(expected.expected, stored.results[accepted.case, "openvino"]).states) == 2


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(SuiteError, match="upgrade"):
        run.read(tmp_path)


def test_the_last_complete_run_survives_any_number_of_broken_ones(tmp_path):
    write(tmp_path, result("kept"))
    for _ in range(2):
        write(tmp_path, result("partial"), complete=False)
    assert list(run.read(tmp_path / "previous").digests) == ["kept"]
    assert list(run.read(tmp_path).digests) == ["partial"]


def test_a_torn_last_line_is_dropped_only_from_an_incomplete_run(tmp_path):
    for complete in (False, True):
        write(tmp_path / str(complete), result("a"), result("b"), complete=complete)
        path = tmp_path / str(complete) / "results.jsonl"
        path.write_bytes(path.read_bytes()[:-20])
    assert list(run.read(tmp_path / "False").digests) == ["a"]
    with pytest.raises(SuiteError, match="line 2"):
        run.read(tmp_path / "True")


def test_two_runs_cannot_share_a_folder(tmp_path):
    first = run.RunWriter(tmp_path, RunDescription.from_json(ABOUT), False)
    with pytest.raises(SuiteError, match="another run"):
        run.RunWriter(tmp_path, RunDescription.from_json(ABOUT), False)
    first.finish(False)


def test_resuming_in_a_changed_environment_is_refused(tmp_path):
    write(tmp_path, result(), complete=False)
    with pytest.raises(SuiteError, match="packages changed"):
        write(tmp_path, resume=True, packages={"tvm": "2"})
    assert len(run.read(tmp_path).results) == 1

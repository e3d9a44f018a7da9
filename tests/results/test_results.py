"""Run folders, baselines and diffs."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paths import RELEASED

from conformance.core.description import RunDescription
from conformance.core.errors import SuiteError
from conformance.core.result import STAGES, VERDICTS, Result
from conformance.results import baseline, run
from conformance.results.diff import diff

FORMAT_1 = RELEASED / "format_1" / "wine_run"
ABOUT = {"env": "linux", "os": "linux", "emulated": False, "python": "3", "packages": {}, "driver": {}}
ABOUT |= {"selection": {"case": []}, "importers": ["tvm"]}


def result(case="a", verdict="pass", stage="compare", digest="d", importer="tvm"):
    return Result(case, digest, importer, verdict, stage)


def run_of(*results, **about):
    return run.Run(
        Path("run"), RunDescription.from_json({**ABOUT, "complete": True, **about}), {r.key: r for r in results}
    )


def write(folder, *results, complete=True, resume=False, **about):
    writer = run.RunWriter(folder, RunDescription.from_json({**ABOUT, **about}), resume)
    writer.add(list(results))
    writer.finish(complete)


runs = st.lists(
    st.builds(
        result,
        case=st.text(st.characters(codec="utf-8"), min_size=1, max_size=3),
        verdict=st.sampled_from(VERDICTS[:-1]),
        stage=st.sampled_from(STAGES),
        importer=st.sampled_from(["tvm", "my importer"]),
    )
).map(lambda results: run_of(*results))


@given(runs)
def test_a_baseline_expects_the_run_that_it_was_made_from(accepted):
    made = baseline.accept(None, accepted)
    assert baseline.parse(baseline.render(made)) == made
    assert all(made.standing(r) == "expected" for r in accepted.results.values())


values = st.sampled_from(["1", "1.5", "true", '"x"', '"pass"', "[]", "[1]", '[["a"]]', "{}", "{ any = 1, reason = 2 }"])


@given(st.data())
def test_an_edited_baseline_is_read_or_refused_as_a_bad_value(data):
    lines = (FORMAT_1 / "baseline.toml").read_text().splitlines()
    position = data.draw(st.integers(0, len(lines) - 1))
    lines[position] = data.draw(values.map(f"{lines[position].partition('=')[0]}= ".__add__) | st.text())
    with suppress(ValueError):
        edited = baseline.parse("\n".join(lines))
        assert baseline.parse(baseline.render(edited)) == edited


@given(runs, runs)
def test_a_diff_is_symmetric(a, b):
    forth, back = diff(a, b), diff(b, a)
    assert diff(a, a).is_empty
    assert (forth.added, forth.verdicts) == (back.removed, [(new, old) for old, new in back.verdicts])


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


@pytest.mark.parametrize(
    ("now", "standing"),
    [
        (result("known", "error", "import"), "expected"),
        (result("known", "error", "run"), "changed"),
        (result("known"), "changed"),
        (result("good", "wrong-value"), "changed"),
        (result("good", "unscored"), "changed"),
        (result("good", "crash", digest="other"), "new"),
        (result("good", "crash", importer="tract"), "new"),
        (result("other", "crash"), "new"),
    ],
)
def test_standing(now, standing):
    assert baseline.accept(None, run_of(result("known", "error", "import"), result("good"))).standing(now) == standing


def test_accepting_part_of_a_tier_keeps_the_rest_and_the_whole_tier_drops_what_is_gone():
    old = baseline.accept(None, run_of(result("a"), result("a", importer="tract"), result("b")))
    partly = baseline.accept(old, run_of(result("a", "crash"), selection={"case": ["a"]}))
    assert partly.cases.keys() == {"a", "b"}
    assert partly.standing(result("a", importer="tract")) == "expected"
    assert baseline.accept(old, run_of(result("a"))).cases.keys() == {"a"}


def test_an_unstable_case_keeps_all_its_verdicts():
    crash = result("a", "crash", "run")
    both = baseline.accept(baseline.accept(None, run_of(result())), run_of(crash), "reads freed memory")
    again = baseline.parse(baseline.render(baseline.accept(both, run_of(result()))))
    assert again.expectation(crash) == baseline.Expectation(("crash at run", "pass"), "reads freed memory")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('tvm = "eror at run"', "eror at run"),
        ('tvm = { any = ["pass", "crash at run"] }', "reason"),
        ("<<<<<<< HEAD", "line 6"),
        ('pass = ["tvm"]\ntvm = "crash at run"', "under pass too"),
    ],
)
def test_a_bad_baseline_is_named(tmp_path, line, named):
    (tmp_path / "b").write_text(f'format = 1\nenv = "e"\nhost = "native"\n[case."a"]\ndigest = "d"\n{line}\n')
    with pytest.raises(SuiteError, match=named):
        baseline.read(tmp_path / "b")


def test_a_quoted_format_is_named():
    with pytest.raises(ValueError, match="without quotes"):
        baseline.parse('format = "1"')


def test_files_saved_on_windows_read_the_same(tmp_path):
    for path in FORMAT_1.iterdir():
        (tmp_path / path.name).write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert baseline.read(tmp_path / "baseline.toml") == baseline.read(FORMAT_1 / "baseline.toml")
    assert run.read(tmp_path).results == run.read(FORMAT_1).results


def test_format_1_stays_readable():
    """The files in format_1/ are released. Never rewrite them."""
    stored, expected = run.read(FORMAT_1), baseline.read(FORMAT_1 / "baseline.toml")
    assert (stored.about.label, len(stored.results)) == ("windows (Wine)", 8)
    accepted = stored.results["regressions/concat/concat-dims-symbolic", "opencv"]
    assert (accepted.state, accepted.evidence) == ("pass", "onnxruntime+reference")
    assert {expected.standing(r) for r in stored.results.values()} == {"expected"}
    assert len(expected.cases["regressions/concat/concat-dims-symbolic"].importers["openvino"].states) == 2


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

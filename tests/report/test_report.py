"""`report` and `diff`: shards, history, scores and the files for CI."""

import dataclasses
import gzip
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from made_runs import PACKAGES, case, grid, write
from markdown_it import MarkdownIt
from paths import RELEASED

from conformance.cli import main
from conformance.results.details import output_line

ABS, NEG, RELU = case("Abs"), case("Neg"), case("Relu")
FORMAT_1 = RELEASED / "format_1" / "wine_run"


@pytest.fixture(autouse=True)
def no_corpus(tmp_path, monkeypatch):
    """These runs name no real case, so loading the corpus would only cost time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("conformance.report.findings.examples.families_of", lambda source: {})


def report(*runs):
    assert main(["report", *map(str, runs), "--out", "out"]) == 0
    return json.loads(Path("out/report.json").read_bytes())


def night(day, *verdicts, cases=(ABS, NEG, RELU), **about):
    """As on a CI runner, nothing but the history is left of the night before."""
    shutil.rmtree("run", ignore_errors=True)
    write(Path("run"), list(zip(cases, verdicts, strict=False)), day, **about)
    return changes(report("run"))


def changes(reported):
    return sorted((c["kind"], c["finding"].split("-")[1]) for c in reported["environments"][0]["changes"])


def points():
    return json.loads(gzip.decompress(Path("out/history/linux.json.gz").read_bytes()))["points"]


def text(name):
    return Path("out", name).read_text(encoding="utf-8")


def test_new_and_fixed_findings_lead_and_a_rebuild_changes_nothing():
    assert night(1, "error", "pass", "crash") == []
    assert night(2, "pass", "wrong-value", "crash") == [("fixed", "abs"), ("new", "neg")]
    files = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    reported = report("run")
    assert files == {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    assert len(points()) == 2
    assert {f["subject"]: f["first_seen"][:10] for f in reported["findings"]} == {
        "Neg": "2030-01-02",
        "Relu": "2030-01-01",
    }
    assert (
        text("index.html").index('id="new"')
        < text("index.html").index('id="fixed"')
        < text("index.html").index("Scores")
    )
    assert "2 findings, 1 new" in text("badge.svg")
    assert not list(Path("out/pages").glob("tvm-abs*"))


def test_a_case_that_did_not_run_is_not_fixed_and_one_that_is_new_is_no_regression():
    night(1, "pass", "error")
    assert night(2, "pass") == []
    assert night(3, "pass", "error", "crash") == [("first run", "relu")]
    assert night(4, "crash", cases=[dataclasses.replace(ABS, digest="other")]) == [("first run", "abs")]


def test_a_finding_shows_a_case_that_fails_with_the_latest_versions_or_has_just_begun_to():
    cases = grid("Abs", form=["a", "b", "c"])
    write(Path("old"), [(info, "crash") for info in cases], env="previous-linux")
    night(1, "pass", "crash", "pass", cases=cases)
    assert report("old", "run")["findings"][0]["case"] == cases[1].case
    assert night(2, "pass", "crash", "crash", cases=cases) == [("spread", "abs")]
    assert report("old", "run")["findings"][0]["case"] == cases[2].case


def test_a_finding_is_fixed_only_in_part_while_one_of_its_cases_fails_alike_or_was_left_out():
    cases = grid("Abs", form=["a", "b", "c"])
    night(1, *[("error", "old words")] * 3, cases=cases)
    assert night(2, "pass", *[("error", "quite different")] * 2, cases=cases) == [("partly fixed", "abs")]
    assert night(3, "pass", "pass", cases=cases, complete=False) == [("partly fixed", "abs")]
    assert night(4, "pass", "pass", "pass", cases=cases) == [("fixed", "abs")]


def test_another_message_is_no_new_finding():
    night(1, ("error", "old words"))
    assert night(2, ("error", "quite different")) == []
    assert report("run")["findings"][0]["first_seen"].startswith("2030-01-01")


def test_a_verdict_that_comes_back_is_unstable_unless_a_version_changed():
    for day, verdict in enumerate(["pass", "crash"], start=1):
        night(day, verdict, verdict)
    assert night(3, "pass", "crash") == [("unstable", "abs")]
    assert night(4, "crash", "crash") == [("unstable", "abs")]
    assert night(5, "crash", "pass", packages=PACKAGES | {"apache-tvm": "0.28.0"}) == [("fixed", "neg")]


def test_the_baseline_of_a_run_can_declare_a_case_unstable():
    night(1, "pass")
    assert night(2, "crash", unstable=[[ABS.case, "tvm"]]) == [("unstable", "abs")]


def test_the_run_in_previous_is_the_last_run_and_no_environment_of_its_own():
    for day, verdict in enumerate(["pass", "crash"], start=1):
        write(Path("runs/linux"), [(ABS, verdict)], day)
    reported = report("runs")
    assert (len(reported["environments"]), changes(reported)) == (1, [("new", "abs")])
    assert "1 of 1 result changed" in text("pages/diff-linux--earlier1.html")


def test_an_old_run_does_not_rewrite_the_history():
    night(5, "crash")
    before = Path("out/history/linux.json.gz").read_bytes()
    night(2, "pass")
    assert Path("out/history/linux.json.gz").read_bytes() == before


def test_shards_merge_and_a_missing_one_shows_everywhere(capsys):
    write(Path("whole"), [(ABS, "pass"), (NEG, "pass"), (RELU, "pass")])
    for index, info in enumerate([ABS, NEG], start=1):
        write(Path(f"shards/{index}"), [(info, "pass")], shard=f"{index}/3", started=f"2030-01-01T0{index}:00:00+00:00")
    (merged,) = report("shards")["environments"]
    assert (merged["complete"], merged["scores"]["tvm"]["scored"]) == (False, 2)
    said = [capsys.readouterr().err, *map(text, ["index.html", "summary.md", "junit/linux.xml"])]
    assert all("shard 3/3 is missing" in each for each in said)
    assert "incomplete" in text("badge.svg")
    assert main(["diff", "whole", "shards"]) == main(["diff", "shards", "shards"]) == 1
    assert "B: shard 3/3 is missing" in capsys.readouterr().out

    write(Path("shards/3"), [(RELU, "pass")], shard="3/3", started="2030-01-01T03:00:00+00:00")
    assert report("shards")["environments"][0]["complete"]
    assert [point["gaps"] for point in points()] == [[]]
    assert main(["diff", "whole", "shards"]) == 0


def test_an_environment_without_a_run_looks_missing():
    write(Path("runs/linux"), [(ABS, "pass")])
    write(Path("runs/windows"), [(ABS, "pass")], env="windows", os="win32", emulated=True)
    report("runs")
    assert report("runs/linux")["missing"] == ["windows-wine"]
    assert "windows (Wine): it has no run" in text("index.html")


def test_every_operator_weighs_the_same():
    many = grid("Abs", form=[str(n) for n in range(9)])
    write(Path("run"), [*((info, "pass") for info in many), (NEG, "unsupported"), (RELU, "unscored")])
    score = report("run")["environments"][0]["scores"]["tvm"]
    assert [score[key] for key in ("operator_score", "operators", "passed", "scored", "unscored")] == [0.5, 2, 9, 10, 1]


def test_junit_has_one_test_per_case():
    night(1, "pass", "unscored", "wrong-value", "harness-error", cases=[ABS, NEG, RELU, case("Sign")])
    (suite,) = ElementTree.parse("out/junit/linux.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "1"]
    assert [[child.tag for child in test] for test in suite] == [[], ["skipped"], ["failure"], ["error"]]


def test_a_diff_measures_passing_outputs_and_warns_of_two_axes(capsys):
    for name, last, about in [
        ("a", 4, {}),
        ("b", 4.5, {"os": "win32"}),
        ("c", 4, {"os": "win32", "packages": {"onnx": "1.8"}}),
    ]:
        key, line = output_line([[np.array([1, np.nan, last], np.float32)]])
        write(Path(name), [(ABS, ("pass", "", key))], outputs=line, **about)
    assert main(["diff", "a", "b"]) == 0
    out = capsys.readouterr().out
    assert "1 of 3 values, by 0.5 (1.1e-01 relative)" in out
    assert "warning" not in out
    main(["diff", "a", "c"])
    assert "more than one axis (OS, onnx)" in capsys.readouterr().out


def test_environments_are_paired_along_one_axis():
    for env in ("linux", "windows", "onnx1.17-linux", "onnx1.17-windows", "upstream-linux"):
        write(Path("runs", env), [(ABS, "pass")], env=env)
    report("runs")
    assert {path.stem.removeprefix("diff-") for path in Path("out/pages").glob("diff-*")} == {
        "linux--windows",
        "linux--upstream-linux",
        "onnx1.17-linux--linux",
        "onnx1.17-windows--windows",
        "onnx1.17-linux--onnx1.17-windows",
    }


def test_markup_stays_text_in_markdown_and_xml():
    markup = '<img src=x> | **b** [l](http://x) `c` @all ]]> "q" \x00\x1b \ud800\n# h'
    odd = dataclasses.replace(ABS, case=markup, family=markup, operator="", params={"form": "x"})
    night(1, "pass", cases=[odd], importers=[markup])
    night(2, ("crash", markup), cases=[odd], importers=[markup])
    ((test,),) = ElementTree.parse("out/junit/linux.xml").getroot()
    assert test.get("name").startswith('<img src=x> | **b** [l](http://x) `c` @all ]]> "q" \\x00')
    assert [child.tag for child in test] == ["failure"]
    rendered = MarkdownIt().enable("table").render(text("summary.md"))
    assert "&lt;img src=x&gt; | **b** [l](http://x) `c`" in rendered
    assert not any(tag in rendered for tag in ("<img", "<a ", "<strong", "<code", "@all"))


def test_a_run_without_details_opens_and_says_what_it_cannot_show():
    reported = report(FORMAT_1)
    assert "It cannot be rebuilt" in text(f"pages/{reported['findings'][0]['id']}.html")


def test_only_files_of_an_earlier_report_are_removed():
    night(1, "crash")
    Path("out/pages/mine.html").write_text("kept")
    night(2, "pass")
    assert text("pages/mine.html") == "kept"


@pytest.mark.parametrize(
    ("content", "said"),
    [(b"junk", "is damaged"), (gzip.compress(b'{"format": 99}', mtime=0), "upgrade onnx-conformance")],
)
def test_a_history_that_cannot_be_read_is_named_and_kept(capsys, content, said):
    night(1, "pass")
    Path("out/history/linux.json.gz").write_bytes(content)
    assert main(["report", "run", "--out", "out"]) == 2
    assert said in capsys.readouterr().err
    assert Path("out/history/linux.json.gz").read_bytes() == content


def test_a_diff_refuses_a_folder_of_several_environments(capsys):
    for env in ("linux", "windows"):
        write(Path("runs", env), [(ABS, "pass")], env=env)
    assert main(["diff", "runs", "runs/linux"]) == 2
    assert "holds 2 runs" in capsys.readouterr().err

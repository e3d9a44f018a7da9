"""Cases with a vendor's operators never count against conformance."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from made_runs import case, model, write

from conformance.cli import main
from conformance.core.result import Result
from conformance.results.gate import Gate

STANDARD = [(case("Abs"), "pass"), (case("Neg"), "error"), (model("exports/cnn/plain", "Conv", "Relu"), "pass")]
APART = [replace(model(f"com.microsoft/cnn/{name}", "FusedConv", "Neg"), apart=True) for name in "abc"]


@pytest.fixture(autouse=True)
def no_corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("conformance.reproducers.examples.families_of", lambda source: {})


def report(name, *nights):
    for day, verdicts in enumerate(nights, start=1):
        write(Path(name, "runs", str(day)), verdicts, day)
    assert main(["report", f"{name}/runs", "--out", f"{name}/out"]) == 0
    return {p.relative_to(f"{name}/out").as_posix(): p.read_bytes() for p in Path(name, "out").rglob("*.*")}


def test_their_failures_move_no_score_finding_badge_or_support_table():
    passing, failing = ([*zip(APART, row, strict=True)] for row in (["pass"] * 3, ["wrong-value", "crash", "pass"]))
    plain, mixed = report("plain", STANDARD, STANDARD), report("mixed", STANDARD + passing, STANDARD + failing)
    for name in ("badge.svg", "support/tvm.json", "support/tvm.md"):
        assert mixed[name] == plain[name]
    plain_json, mixed_json = (json.loads(each["report.json"]) for each in (plain, mixed))
    apart = [each["environments"][0]["scores"]["tvm"].pop("apart") for each in (plain_json, mixed_json)]
    assert apart == [None, {"passed": 1, "scored": 3, "wrong_answers": 1, "crashes": 1}]
    assert mixed_json == plain_json

    for name in ("index.html", "pages/importer-tvm.html", "summary.md"):
        assert b"Scored apart: com.microsoft" in mixed[name] and b"Scored apart" not in plain[name]
    suite = ElementTree.fromstring(mixed["junit/linux.xml"]).find("testsuite")
    assert (suite.get("failures"), suite.get("skipped")) == ("1", "2")


def test_a_run_of_nothing_else_is_complete_and_has_no_score():
    files = report("alone", [(each, "unsupported") for each in APART])
    [environment] = json.loads(files["report.json"])["environments"]
    assert environment["complete"] and environment["scores"]["tvm"]["scored"] == 0
    assert b"0 of 3" in files["index.html"]


def test_without_a_baseline_they_turn_no_run_red():
    results = [Result("a", "d", "tvm", "crash", "run", apart=apart) for apart in (True, False)]
    assert [Gate("failures", {}).is_red(result) for result in results] == [False, True]


def test_the_terminal_counts_them_in_a_table_of_their_own(cli):
    vendors = "com.microsoft/cnn/torchscript-opset17-static-extended"
    done = cli("run", "-n1", "--importer=reference", f"--case={vendors}", "--case=Abs/13/f32-static")
    standard, apart = done.out.split("Scored apart, and not against conformance")
    assert (done.status, "unsupported" in standard, "unsupported" in apart) == (0, False, True)
    assert "finding" not in done.out

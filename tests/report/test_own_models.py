"""A user's own models, their names and their values reach a report only on request."""

import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from paths import SUPPORT

from conformance.authoring.models import model
from conformance.cli import main
from conformance.core.case import Case, Invalid
from conformance.corpus.folders import write_case

X = np.float32([1234.5625, 2])
IMPORTERS = [f"--importer={SUPPORT / 'faulty_importers.py'}:{name}" for name in ("NoErf", "SubAdds", "Flawed")]
GRAPHS = {
    "SECRET_refused": "SECRET_y = Erf(SECRET_x)",
    "SECRET_team/SECRET_wrong": "SECRET_a = Add(SECRET_x, SECRET_x) SECRET_y = Sub(SECRET_a, SECRET_x)",
    "SECRET_fused": "SECRET_a = Sin(SECRET_x) SECRET_y = Cos(SECRET_a)",
    "SECRET_invalid": "SECRET_y = Neg(SECRET_x)",
}


@pytest.fixture
def project(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", cli.variables["ONNX_CONFORMANCE_CACHE"])
    for name, nodes in GRAPHS.items():
        graph = model(f"SECRET (float[2] SECRET_x) => (float[2] SECRET_y) {{ {nodes} }}", 13)
        invalid = Invalid("SECRET rule holds", "run", "SECRET spec") if "invalid" in name else None
        write_case(Path("mine", name), Case(name, graph, ({"SECRET_x": X},), invalid=invalid), [], {})
    Path("mine/SECRET_broken/test_data_set_0").mkdir(parents=True)
    return cli


def leaks(site):
    found = []
    for path in (path for path in Path(site).rglob("*") if path.is_file()):
        content = path.name.encode() + (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes())
        found += [path] if b"secret" in content.lower() or b"1234.56" in content or zipfile.is_zipfile(path) else []
    return found


def ids(site):
    return {finding["id"] for finding in json.loads(Path(site, "report.json").read_bytes())["findings"]}


def test_nothing_of_them_is_in_the_site_unless_asked_for_and_the_terminal_shows_all(project):
    project("run", "-n1", "--cases=mine", "--case=SECRET*", "--importer=onnxruntime", "--out=runs/local")
    printed = project("run", "-n1", "--cases=mine", "--case=SECRET*", *IMPORTERS, "--out=runs/local").out
    assert "SECRET_fused" in printed and "1234.56" in printed

    main(["report", "runs", "--out=site"])
    withheld = ids("site")
    assert len(withheld) >= 5 and leaks("site") == [] and all(key in printed for key in withheld)
    page = Path(f"site/pages/{min(withheld)}.html").read_text(encoding="utf-8")
    assert "--include-models" in page and ".zip" not in page
    key = next(key for key in withheld if key.startswith("subadds-sub-"))
    assert "SECRET_x" in project("debug", key, "--out=runs", IMPORTERS[1]).out

    main(["report", "runs", "--out=site", "--include-models"])
    assert ids("site") == withheld and Path(f"site/pages/{key}.zip") in leaks("site")
    main(["report", "runs", "--out=site"])
    assert leaks("site") == []


def test_a_history_that_has_their_names_loses_them_and_keeps_its_dates(project):
    project("run", "-n1", "--cases=mine", "--case=SECRET_fused", IMPORTERS[2], "--out=runs/local")
    main(["report", "runs", "--out=site"])
    (key,), path = ids("site"), Path("site/history/local-mine.json.gz")
    old, content = key.replace("flawed-", "flawed-secret-fused-"), json.loads(gzip.decompress(path.read_bytes()))
    ((digest, _),) = content["cases"].values()
    facts = content["findings"][key] | {"subject": "SECRET_fused", "first": "2020-01-01T00:00:00+00:00"}
    points = [content["points"][0] | {"starts": [facts["first"]], "selection": "mine: SECRET_fused"}]
    cases = {"SECRET_fused": [digest, {"Flawed": f"0|wrong-value at compare|{old}"}]}
    path.write_bytes(
        gzip.compress(json.dumps({"format": 1, "points": points, "findings": {old: facts}, "cases": cases}).encode())
    )
    assert (main(["report", "runs", "--out=site"]), leaks("site")) == (0, [])
    assert json.loads(Path("site/report.json").read_bytes())["findings"][0]["first_seen"] == facts["first"]

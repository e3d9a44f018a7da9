"""The Python examples of the docs run as they are written.

An example whose first line is a comment such as `# mine/operators.py` is that file. Any other continues the last one.
"""

import re
import runpy
import shutil
from contextlib import closing

import numpy as np
import pytest
from paths import ROOT

from conformance.core.description import Limits
from conformance.corpus import definitions
from conformance.judging.oracles import Oracles
from conformance.judging.session import trivial_case

RUNTIME = """
import onnx.reference

class read_onnx(onnx.reference.ReferenceEvaluator):
    def build(self):
        return lambda **inputs: self.run(None, inputs)
"""
"""This stands for the reader's own runtime, `my_runtime`."""


def examples():
    files = {}
    for page in [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]:
        name = "example.py"
        for code in re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL):
            name = named[1] if (named := re.match(r"# (\S+\.py)\n", code)) else name
            files[f"{page.name}:{name}"] = files.get(f"{page.name}:{name}", "") + code
    return files


EXAMPLES = examples()
DEFINITIONS = [key for key in EXAMPLES if key.startswith("cases.md")]
ADAPTER = "importers.md:adapter.py"


def test_the_definitions_and_the_adapter_are_found():
    assert DEFINITIONS
    assert ADAPTER in EXAMPLES


def written(key, folder):
    path = folder / key.split(":")[1]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(EXAMPLES[key], encoding="utf-8")
    path.with_name("my_runtime.py").write_text(RUNTIME, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def oracles():
    with closing(Oracles(Limits())) as started:
        yield started


@pytest.mark.parametrize("key", DEFINITIONS)
def test_a_definition_builds_cases_that_an_oracle_confirms(key, tmp_path, monkeypatch, oracles):
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", str(tmp_path / "cache"))
    shutil.copytree(ROOT / "cases", tmp_path / "cases")
    families = definitions.load(written(key, tmp_path))
    assert families
    for family in families:
        cases = [entry.build() for entry in family.entries("full")]
        evidence = oracles.weigh(cases, {})
        assert {(found.fault, found.problem) for found in evidence.values()} == {("", "")}
        assert any(len(found.sources) > 1 for found in evidence.values())


@pytest.mark.parametrize("key", sorted(EXAMPLES.keys() - DEFINITIONS))
def test_any_other_example_runs_and_an_adapter_gives_the_right_answer(key, tmp_path, monkeypatch):
    path, case = written(key, tmp_path), trivial_case()
    (tmp_path / "model.onnx").write_bytes(case.data)
    monkeypatch.syspath_prepend(path.parent)
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(path))
    if key == ADAPTER:
        adapter = names["Mine"]()
        outputs = adapter.run(adapter.compile(adapter.load("model.onnx")), case.inputs[0])
        assert np.array_equal(outputs, case.stated[0])

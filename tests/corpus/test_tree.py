"""No test-data folder below a source is passed over."""

import shutil
import sys

import numpy as np
import onnx
import pytest
from paths import SUPPORT

from conformance.authoring import model
from conformance.core.case import Case
from conformance.core.errors import SuiteError
from conformance.corpus.folders import write_case
from conformance.corpus.selection import families_of
from conformance.corpus.tree import FolderTree

CASE = Case("c", model("g (float[1] x) => (float[1] y) { y = Neg(x) }", 14), ({"x": np.float32([5])},))
needs_links = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")


def write(folder, *names):
    write_case(folder, CASE, [], {})
    (folder / "model.onnx").unlink()
    for name in names:
        onnx.save(CASE.model, folder / name)


def built(root):
    """Returns each case's digest, or why it cannot be built."""
    found = {}
    for entry in FolderTree(root).entries("full"):
        try:
            found[entry.id] = entry.build().digest
        except SuiteError as error:
            found[entry.id] = str(error)
    return found


def test_an_id_is_the_path_below_the_source(tmp_path):
    write(tmp_path / "a/b", "model.onnx")
    assert (list(built(tmp_path)), list(built(tmp_path / "a/b"))) == (["a/b"], ["b"])


def test_a_model_may_have_any_name_and_form(tmp_path):
    names = {"zoo": "resnet50-v2-7.onnx", "text": "model.textproto", "json": "net.json", "usual": "model.onnx"}
    for folder, name in names.items():
        write(tmp_path / folder, name)
    (tmp_path / "zoo/._resnet50-v2-7.onnx").write_bytes(b"\0\5\26\7")
    (tmp_path / "__MACOSX/zoo/test_data_set_0").mkdir(parents=True)
    assert built(tmp_path) == dict.fromkeys(names, CASE.digest)


def test_a_folder_that_is_no_whole_case_is_named(tmp_path):
    write(tmp_path / "two", "a.onnx", "b.onnx")
    write(tmp_path / "none")
    write(tmp_path / "bare", "net.onnx")
    shutil.rmtree(tmp_path / "bare/test_data_set_0")
    found = built(tmp_path)
    assert "has several models (a.onnx, b.onnx)" in found["two"]
    assert "without a model" in found["none"]
    assert "has no test_data_set_0" in found["bare"]


@needs_links
def test_links_are_followed_once_and_cycles_end(tmp_path):
    root = tmp_path / "root"
    for folder in ("root/z/own", "outside/linked", "unrelated"):
        write(tmp_path / folder, "model.onnx")
    links = {"root/far": "outside", "root/alias": "root/z", "root/z/up": ".", "outside/back": "root"}
    for link, target in (links | {"root/gone": "nowhere", "root/itself": "root/itself"}).items():
        (tmp_path / link).symlink_to(tmp_path / target)
    broken = {name: f"{root / name} is a link that leads nowhere" for name in ("gone", "itself")}
    assert built(root) == {"z/own": CASE.digest, "far/linked": CASE.digest} | broken


def test_definitions_may_have_a_model_beside_them(tmp_path):
    shutil.copy(SUPPORT / "sample_cases.py", tmp_path)
    onnx.save(CASE.model, tmp_path / "template.onnx")
    assert "sample/a-sum" in families_of(str(tmp_path))

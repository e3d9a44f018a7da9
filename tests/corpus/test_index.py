"""The index of ids saves planning, and can never be stale."""

import shutil

import onnx
import pytest

from conformance.core.description import Selection
from conformance.core.errors import SuiteError
from conformance.corpus import catalogue, definitions, index, selection, sources

BUNDLED = definitions.bundled_folder()
FILES = {
    "cases/__init__.py": "",
    "cases/own/__init__.py": "",
    "cases/own/mine.py": "from conformance.authoring import family\nfrom ._sizes import SIZES\nfrom .. import other\n",
    "cases/own/_sizes.py": "def sizes():\n    import conformance.core.far\n",
    "cases/own/weights.npz": "",
    "cases/other/__init__.py": "",
    "cases/unused/__init__.py": "",
    "conformance/__init__.py": "",
    "conformance/authoring/__init__.py": "from conformance.authoring.deep import family\n",
    "conformance/authoring/deep.py": "",
    "conformance/core/__init__.py": "",
    "conformance/core/far.py": "",
    "conformance/core/unused.py": "",
}


def test_the_index_has_each_bundled_family():
    missing = [each.name for each in catalogue.listed_in(BUNDLED) if each.indexed("full") is None]
    assert not missing, "renew it: python3 bootstrap.py -e index"


def test_a_cold_listing_loads_no_definition(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", str(tmp_path))
    monkeypatch.setattr(definitions, "load", None)
    listed = catalogue.listed_in(BUNDLED)
    assert sum(len(selection.entries_of(family, "full")) for family in listed) > 80_000


@pytest.mark.parametrize("edited", [*FILES, "cases/other/new.py", "cases/own/new.npz", "onnx"])
def test_the_hash_follows_all_that_a_file_is_made_from_and_nothing_else(tmp_path, monkeypatch, edited):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(sources, "_ABOVE_ENGINE", tmp_path)
    before = sources.hashes_of([tmp_path / "cases/own/mine.py"])
    (tmp_path / edited).write_text(FILES.get(edited, "") + "\n")
    monkeypatch.setattr(onnx, "__version__", onnx.__version__ + ".1" * (edited == "onnx"))
    assert (sources.hashes_of([tmp_path / "cases/own/mine.py"]) == before) == ("unused" in edited)


def softmax_in(folder):
    return next(family for family in catalogue.listed_in(folder) if family.name == "Softmax")


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """This is a copy of one file of the bundled cases, with its helpers and the index."""
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cases/operators").mkdir(parents=True)
    for pattern in ("__init__.py", index.FILE, "operators/_*.py", "operators/softmax.py"):
        for path in BUNDLED.glob(pattern):
            shutil.copy(path, tmp_path / "cases" / path.relative_to(BUNDLED))
    return tmp_path / "cases"


def test_an_edited_definition_is_planned_anew(copy):
    assert softmax_in(copy).indexed("quick")
    with (copy / "operators/softmax.py").open("a") as file:
        file.write("from conformance.authoring import family\nfamily('added', quick=True)(print)\n")
    assert softmax_in(copy).indexed("quick") is None
    assert [entry.id for entry in selection.entries_of(catalogue.listed_in(copy)[-1], "quick")] == ["added/plain"]


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data.replace(b"\1\1", b"\1\2")])
def test_a_damaged_index_changes_no_id(copy, damage):
    (copy / index.FILE).write_bytes(damage((copy / index.FILE).read_bytes()))
    expected = [entry.id for entry in selection.select(Selection("pr", ["Softmax/*"]))[0].entries]
    assert [entry.id for entry in selection.entries_of(softmax_in(copy), "pr")] == expected


@pytest.mark.parametrize("wrong", [lambda ids: ids[:-1], lambda ids: [*ids, "Softmax/13/invented"]])
def test_no_case_is_built_under_an_index_that_differs_from_the_plan(copy, wrong):
    family = softmax_in(copy)
    index.write(copy, {(family.sources, "ids/Softmax"): {"quick": wrong(family.indexed("quick"))}})
    with pytest.raises(SuiteError, match="plans other cases of Softmax than the index has"):
        selection.entries_of(family, "quick")[0].build()

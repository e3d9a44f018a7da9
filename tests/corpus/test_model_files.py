"""A model reads the same in every form that `onnx.save` writes."""

import numpy as np
import onnx
import pytest

from conformance.authoring import model
from conformance.core.errors import SuiteError
from conformance.corpus import limits
from conformance.corpus.model_files import models_among, read_model
from conformance.debugging.model.loading import load

SCALED = model("g (float[N,2] x) => (float[N,2] y) { y = Mul(x, w) }", 17, {"w": np.float32([0.1, -3])})
SCALED.doc_string = "größer"


@pytest.mark.parametrize("suffix", [".textproto", ".pbtxt", ".prototxt", ".txtpb", ".json", ".onnxjson", ".pb"])
def test_a_saved_model_is_read_as_it_was(tmp_path, suffix):
    onnx.save(SCALED, tmp_path / f"m{suffix}")
    assert load(tmp_path / f"m{suffix}", tmp_path)[0].model == SCALED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("suffix", [".textproto", ".json"])
def test_a_model_saved_again_on_windows_is_the_same(tmp_path, suffix, encoding):
    onnx.save(SCALED, tmp_path / f"m{suffix}")
    again = tmp_path / f"again{suffix.upper()}"
    again.write_text((tmp_path / f"m{suffix}").read_text("utf-8"), encoding, newline="\r\n")
    assert read_model(again) == SCALED


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("m.json", '{"hidden_size": 768}', "no model in protobuf's JSON.*hidden_size"),
        ("m.json", '{"graph": {"node": [', "no model in protobuf's JSON"),
        ("m.json", "[1]", "no model in protobuf's JSON"),
        ("m.json", "{}", "it has no graph"),
        ("m.json", '{"graph":' + '{"node":[{"attribute":[{"g":' * 60 + "{}" + "}]}]}" * 60 + "}", limits.TOO_DEEP),
        ("m.pbtxt", 'node { op: "Placeholder" }', "no model in protobuf's text format: 1:1"),
        ("m.pbtxt", "graph {" + "node { attribute { g {" * 2000, limits.TOO_DEEP),
        ("m.pbtxt", "\x08\x08\xff", "is no text"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_text_form_is_explained(tmp_path, name, content, said):
    (tmp_path / name).write_text(content, "latin-1")
    with pytest.raises(SuiteError, match=said):
        read_model(tmp_path / name)


@pytest.mark.parametrize(
    ("names", "models"),
    [
        ("model.onnx other.onnx test_data_set_0", "model.onnx"),
        ("._net.onnx net.onnx net.onnx.data net.onnx_data net.json test_data_set_0", "net.onnx"),
        ("a.onnx B.ONNX", "B.ONNX a.onnx"),
        ("net.onnxtxt", "net.onnxtxt"),
        ("case.json data.json net.json test_data_set_0", "net.json"),
        ("labels.json model.pbtxt test_data_set_0", "model.pbtxt"),
        ("config.pbtxt package.json", ""),
    ],
)
def test_which_file_is_a_folders_model(names, models):
    assert models_among(names.split()) == models.split()

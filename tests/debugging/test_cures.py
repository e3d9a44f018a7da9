"""Expanding fused operators, folding, and the file that `--fix` writes."""

import numpy as np
import onnx
import pytest
from clinic import FAULTY, small

from conformance.authoring import Draw, model
from conformance.core.case import Case
from conformance.core.errors import SuiteError
from conformance.core.graph.walk import all_nodes
from conformance.debugging.check.cures import Cures, Edit
from conformance.debugging.check.fixing import Destination

NO_FUSED_OPERATORS = FAULTY.replace(":Faulty", ":NoFusedOperators")
FUSED = [
    "Gelu(x)",
    "BiasGelu(x, v)",
    "FastGelu(x, v)",
    "QuickGelu<alpha=1.5>(x)",
    "FusedMatMul<transB=1, alpha=0.5>(x, w)",
    'FusedConv<activation="HardSigmoid", activation_params=[0.3, 0.4]>(x, kernel)',
    "SkipLayerNormalization(x, x, v, v, v)",
    "SkipSimplifiedLayerNormalization<epsilon=0.01>(x, x, v)",
    "DynamicQuantizeMatMul(x, bytes, scale, , v)",
    "Attention<num_heads=2>(x, qkv, bias, lengths)",
    "Attention<num_heads=2, unidirectional=1>(x, qkv, bias, mask)",
    "MultiHeadAttention<num_heads=4>(x, x, x, bias, mask)",
]
OTHERS = {
    "Gemm": 'f = Flatten<axis=2>(x)  g = com.microsoft.FusedGemm<activation="LeakyRelu", activation_alpha=0.2>(f, w, v)'
    "  s = Shape(x)  y = Reshape(g, s)",
    "integers": "a, s, z = DynamicQuantizeLinear(x)  y = com.microsoft.MatMulIntegerToFloat(a, bytes, s, scale, z)",
    "embedding": "e, n = com.microsoft.EmbedLayerNormalization(mask, mask, w, w, w, v, v, mask)  y = Add(e, x)",
    "RMS": "y = SimplifiedLayerNormalization(x, v)",
}


@pytest.mark.parametrize("body", [*(f"y = com.microsoft.{call}" for call in FUSED), *OTHERS.values()])
def test_a_fused_operator_expands_into_standard_ones_with_the_same_outputs(clinic, body):
    shapes = {"v": [8], "w": [8, 8], "kernel": [3, 3, 1], "qkv": [8, 24], "bias": [24]}
    constants = {name: Draw(name).array(shape, "f32", -1, 1) for name, shape in shapes.items()}
    constants |= {"bytes": Draw("b").array([8, 8], "i8", -9, 9), "scale": np.float32(0.1)}
    constants |= {"lengths": np.int32([3, 2]), "mask": np.int32([[1, 1, 1], [1, 1, 0]])}
    opsets = {"": 13 if len(body) % 2 else 18, "com.microsoft": 1}
    cures = Cures(clinic.subject(small(body, opsets, constants, "[2,3,8]")))
    cure = next(iter(cures._expansions(())))
    assert {node.domain for node in all_nodes(cure.case.model)} == {""} and cures.is_harmless(cure)
    onnx.checker.check_model(cure.case.model, full_check=True)


@pytest.mark.parametrize(("call", "opset"), [("Gelu", 20), ("HardSwish", 14), ("com.microsoft.Gelu", 17)])
def test_an_operator_that_the_importer_lacks_is_cured_by_expanding_it(clinic, call, opset):
    opsets = {"": opset, "com.microsoft": 1}
    clinic(small(f"a = Relu(x) \n y = {call}(a)", opsets), NO_FUSED_OPERATORS)
    assert f"expand {call.split('.')[-1]} into standard operators" in clinic.cures


def test_onnxruntimes_level_folds_large_weights_too(clinic):
    proto = small("t = Transpose(w) \n y = MatMul(x, t)", 17, {"w": Draw("w").array([96, 96])}, "[N,96]")
    cures = Cures(clinic.subject(proto))
    cure = cures.after(cures.start, Edit.OPTIMIZE)
    written = onnx.ModelProto.FromString(cure.case.data)
    assert [node.op_type for node in written.graph.node] == ["MatMul"] and cures.is_harmless(cure)
    assert len(written.graph.initializer[0].raw_data) == 4 * 96 * 96 and len(written.opset_import) == 1


@pytest.fixture
def destination(clinic, tmp_path):
    subject = clinic.subject(small("y = Relu(x)", shape="[N,3]"))
    cures = Cures(subject)

    def make():
        return Destination(tmp_path / "out.onnx", subject.case, [])

    make.path, make.cured = tmp_path / "out.onnx", cures.after(cures.start, Edit.PIN_SHAPES).case
    return make


def test_fix_replaces_its_own_file(destination):
    destination().write(Case("other", small("y = Neg(x)"), ()))
    destination().write(Case("again", onnx.load(destination.path), ()))
    onnx.checker.check_model(destination.path, full_check=True)
    destination().write(destination.cured)
    assert onnx.load(destination.path).graph == destination.cured.model.graph


def test_fix_leaves_any_other_file_alone_even_its_own_once_edited(destination):
    destination().write(destination.cured)
    edited = onnx.load(destination.path)
    edited.graph.node[0].op_type = "Tanh"
    other = model("g (float x) => (float y) { y = Neg(x) }", 17)
    for content in (edited.SerializeToString(), other.SerializeToString(), destination.cured.data, b"notes", b""):
        destination.path.write_bytes(content)
        with pytest.raises(SuiteError, match="in the way"):
            destination()
        assert destination.path.read_bytes() == content


def test_a_data_file_in_the_way_stops_the_check_before_it_writes_anything(cli):
    proto = small("y = MatMul(x, w)", 17, {"w": Draw("w").array([96, 96])}, "[N,96]")
    onnx.save(proto, cli.folder / "m.onnx", save_as_external_data=True, location="w.bin")
    (cli.folder / "out.onnx.data").write_text("mine")
    done = cli("check", "m.onnx", "--importer=checker", "--fix=out.onnx")
    assert done.status == 2 and "out.onnx.data is in the way" in done.err
    assert sorted(path.name for path in cli.folder.iterdir()) == ["m.onnx", "out.onnx.data", "w.bin"]

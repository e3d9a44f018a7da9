import numpy as np
import onnx
from onnx import TensorProto, helper

from conformance.authoring import Draw, model
from conformance.core.case import Case
from conformance.core.graph.edit import copy_of
from conformance.core.graph.tensors import named_tensors, tensor_of
from conformance.core.graph.walk import subgraphs_of
from conformance.core.skeleton import array_of, extract, size_of
from conformance.core.weights import lightened, whole

WEIGHTS = {name: Draw(name).array([80, 80]) for name in ("raw", "spelled", "listed", "k", "inner")}


def heavy():
    """Has a large tensor in each place and form in which exporters put one."""
    graph = """g (float[80,80] x, bool c) => (float[80,80] a, float[80,80] y) {
        a = Sum(x, raw)  k = Constant<value = float {0}>()  b = Sum(a, spelled, listed, k)
        y = If(c) <then_branch = t () => (p) { p = Add(b, inner) }, else_branch = e () => (q) { q = Neg(b) }> }"""
    made = model(graph, 17, {name: WEIGHTS[name] for name in ("raw", "spelled")})
    made.graph.initializer[1].data_location = TensorProto.DEFAULT
    made.graph.initializer.append(helper.make_tensor("listed", TensorProto.FLOAT, [80, 80], WEIGHTS["listed"].ravel()))
    made.graph.node[1].attribute[0].t.CopyFrom(tensor_of(WEIGHTS["k"]))
    subgraphs_of(made.graph.node[-1])[0].initializer.append(tensor_of(WEIGHTS["inner"], "inner"))
    return Case("m", made, ({"x": WEIGHTS["raw"], "c": np.array(True)},))


def test_an_importer_gets_the_same_bytes_from_a_light_case():
    case = heavy()
    light = lightened(Case("m", copy_of(case.model), case.inputs))
    assert light.model.ByteSize() < 1500 and size_of(light) > 5 * 80 * 80 * 4
    assert (light.data, light.digest, whole(light).model) == (case.data, case.digest, case.model)
    for name, tensor in named_tensors(light.model):
        np.testing.assert_array_equal(array_of(light, tensor), WEIGHTS[name], strict=True)


def test_a_part_has_the_weights_that_it_needs_and_no_others():
    part = onnx.ModelProto.FromString(extract(lightened(heavy()), ["a"], {}).data)
    assert list(part.graph.initializer) == [tensor_of(WEIGHTS["raw"], "raw")]

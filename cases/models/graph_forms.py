"""How a graph is wired and described: its inputs, outputs, names, annotations and opset imports."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper

from conformance.authoring import Broken, Draw, Example, family

from ._forms import Form, example, table

WIRING = {
    "input_is_output": Form(
        "(float[A,3] x) => (float[A,3] y, float[A,3] x) { y = Neg(x) }", lambda x: (-x, x), since=7
    ),
    "no_nodes": Form("(float[A,3] x) => (float[A,3] x) {}", lambda x: x),
    "no_inputs": Form("() => (float[3] y) { y = Sub([1.0, 2.0, 4.0], 0.5) }", lambda: np.array([0.5, 1.5, 3.5])),
    "initializer_is_output": Form(
        "(float[A,3] x, float[3] w) => (float[A,3] y, float[3] w) { y = Sub(x, w) }",
        lambda x, w: (x - w, w),
        fixed=["w"],
    ),
    "constant_is_output": Form(
        "(float[A,3] x) => (int64[2] k, float[A,3] y) { k = Constant<value = int64[2] {7, -8}>()  y = Neg(x) }",
        lambda x: (np.array([7, -8]), -x),
    ),
    "intermediate_is_output": Form(
        "(float[A,3] x) => (float[A,3] y, float[A,3] t) { t = Neg(x)  y = Relu(t) }", lambda x: (np.maximum(-x, 0), -x)
    ),
    "aliased_outputs": Form(
        "(float[A,3] x) => (float[A,3] y, float[A,3] z, float[A,3] t) { t = Neg(x)  y = Identity(t)  z = Identity(t) }",
        lambda x: (-x, -x, -x),
    ),
    "equal_nodes": Form(
        "(float[A,3] x) => (float[A,3] y, float[A,3] z) { y = Neg(x)  z = Neg(x) }", lambda x: (-x, -x)
    ),
    "reverse_order": Form(
        """(float[A,3] z, float[A,3] m, float[A,3] b) => (float[A,3] y, float[A,3] n, float[A,3] c) {
        c = Sub(b, m)  y = Sub(m, z)  n = Mul(b, z) }""",
        lambda z, m, b: (m - z, b * z, b - m),
    ),
    "numbered_ports": Form(
        f"""({", ".join(f"float[A] x{i}" for i in range(12))}) => ({", ".join(f"float[A] y{i}" for i in range(12))}) {{
        {"  ".join(f"y{i} = Sub(x{i}, x{(i + 1) % 12})" for i in range(12))} }}""",
        lambda *xs: tuple(xs[i] - xs[(i + 1) % 12] for i in range(12)),
    ),
    "unused_first_input": Form(
        "(float[B] unused, float[A,3] x) => (float[A,3] y) { y = Neg(x) }", lambda unused, x: -x, since=7
    ),
    "unused_middle_input": Form(
        "(float[A,3] x, int64 unused, float[3] w) => (float[A,3] y) { y = Sub(x, w) }", lambda x, unused, w: x - w
    ),
    "unused_initializer": Form(
        "(float[A,3] x, float[3] unused) => (float[A,3] y) { y = Neg(x) }", lambda x, unused: -x, fixed=["unused"]
    ),
    "unused_node_output": Form(
        "(float[A,3] x) => (float[A,1] y) { l, y, r = Split<axis=1>(x, [1, 1, 1]) }", lambda x: x[:, 1:2], since=7
    ),
    "dead_nodes": Form(
        "(float[A,3] x, float[B] w) => (float[A,3] y) { t = Abs(w)  y = Neg(x)  u = Relu(y) }", lambda x, w: -x
    ),
    "disconnected": Form(
        "(float[A,3] x, int32[B] k) => (int32[B] z, float[A,3] y) { y = Neg(x)  z = Add(k, k) }",
        lambda x, k: (2 * k, -x),
    ),
    "initializer_as_input": Form(
        "(float[A,3] x, float[3] w = {1, -2, 3}) => (float[A,3] y) { y = Mul(x, w) }",
        lambda x: x * [1, -2, 3],
        since=7,
    ),
    "initializer_as_first_input": Form(
        "(float[3] w = {1, -2, 3}, float[A,3] x, float[3] v) => (float[A,3] y) { t = Sub(w, x)  y = Mul(t, v) }",
        lambda x, v: ([1, -2, 3] - x) * v,
        since=7,
    ),
    "target_as_input": Form(
        "(float[A,6] x, int64[2] to = {-1, 2}) => (float[?,?] y) { y = Reshape(x, to) }",
        lambda x: x.reshape(-1, 2),
        since=7,
    ),
    "input_twice": Form(
        "(float[A,A] x) => (float[A,A] y, float[?,A] z) { y = MatMul(x, x)  z = Concat<axis=0>(x, y, x) }",
        lambda x: (x @ x, np.concatenate([x, x @ x, x])),
    ),
    "intermediate_twice": Form(
        "(float[A,3] x) => (float[A,3] y) { t = Neg(x)  r = Relu(t)  m = Mul(t, t)  y = Sum(r, m, t) }",
        lambda x: np.maximum(-x, 0) + x * x - x,
    ),
    "weight_twice": Form(
        "(float[A,3] x, float[3,4] w) => (float[A,3] y) { t = Gemm(x, w)  y = Gemm<transB=1>(t, w) }",
        lambda x, w: x @ w @ w.T,
        fixed=["w"],
    ),
    "weight_through_identity": Form(
        "(float[A,3] x, float[3,3] w) => (float[A,3] y) { v = Identity(w)  t = MatMul(x, w)  y = MatMul(t, v) }",
        lambda x, w: x @ w @ w,
        fixed=["w"],
    ),
    "constant_in_two_roles": Form(
        "(int64[A,2] x, int64[2] k) => (int64[?,2] y) { t = Mul(x, k)  y = Reshape(t, k) }",
        lambda x, k: x * k,
        {"k": ([-1, 2], [-1, 2])},
        fixed=["k"],
    ),
    "long_chain": Form(
        f"(int32[A] t0) => (int32[A] t150) {{ {'  '.join(f't{i + 1} = Add(t{i}, t0)' for i in range(150))} }}",
        lambda t0: 151 * t0,
    ),
    "diamonds": Form(
        f"""(float[A] t0) => (float[A] t12) {{
        {"  ".join(f"n{i} = Neg(t{i})  t{i + 1} = Sub(t{i}, n{i})" for i in range(12))} }}""",
        lambda t0: t0 * 2.0**12,
    ),
}


@family("models/wiring", **table(WIRING))
def wiring(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, WIRING[form], shapes, opset, style)


_PLAIN = Form(
    """(float[A,B] p, float[A,B] q, float[1] k) => (float[A,B] y, float[B,A] z) {
    t = Sub(p, q)  y = Mul(t, k)  u = Relu(t)  z = Transpose(u) }""",
    lambda p, q, k: ((p - q) * k, np.maximum(p - q, 0).T),
    fixed=["k"],
)
# The names of p, q, k, t, u, y and z. The spec recommends C identifiers, and exporters write all of these.
NAMES = {
    "dots": ["input.1", "input.3", "fc.0.weight", "x.4", "x.8", "out.0", "out.1"],
    "slashes": ["/in/a", "/in/b", "/fc/Constant_output_0", "/fc/Sub_output_0", "/act/Relu", "/fc/out", "head/out/"],
    "colons": ["x:0", "x:1", "onnx::Mul_7", "model/sub:0", "model/sub:1", "Identity:0", "Identity_1:0"],
    "digits": ["1", "0", "2", "10", "3rd", "12", "11"],
    "non_ascii": ["größe", "größé", "权重", "差", "和", "výstup", "出力"],
    "punctuation": ["left input", "a-b", "w[0]", "t;u", "a,b", "y (1)", "50%"],
    "alike": ["a.b", "a_b", "a/b", "a:b", "a-b", "a_b_1", "a.b.1"],
    "case": ["x", "X", "w", "T", "t", "y", "Y"],
    "keywords": ["main", "class", "float", "if", "None", "return", "int"],
    "long": [f"{'layer_' * 60}{i}" for i in range(7)],
}


@family(
    "models/names",
    names=list(NAMES),
    nodes=("", "named"),
    shapes=("static", "symbolic"),
    where=lambda row: not row["nodes"] or row["shapes"] == "static",
    quick=lambda row: tuple(row.values()) == ("dots", "", "static"),
)
def named(draw: Draw, names: str, nodes: str, shapes: str) -> Example:
    """Nodes have a namespace of their own, so under `named` each takes the name of another node's output."""
    plain = example(draw, _PLAIN, shapes)
    graph, new = plain.model.graph, dict(zip("pqktuyz", NAMES[names], strict=True))
    for value in [*graph.input, *graph.output, *graph.initializer]:
        value.name = new[value.name]
    for node in graph.node:
        node.input[:] = [new[name] for name in node.input]
        node.output[:] = [new[name] for name in node.output]
    for position, node in enumerate(graph.node if nodes else ()):
        node.name = graph.node[position - 1].output[0]
    return replace(plain, inputs=[{new[name]: value for name, value in feed.items()} for feed in plain.inputs])


def _all_dims(model: onnx.ModelProto) -> list[onnx.TensorShapeProto.Dimension]:
    return [dim for value in [*model.graph.input, *model.graph.output] for dim in value.type.tensor_type.shape.dim]


def _dim_names(first: str, second: str) -> Callable[[onnx.ModelProto], None]:
    def rename(model: onnx.ModelProto) -> None:
        for dim in _all_dims(model):
            if dim.dim_param:
                dim.dim_param = {"A": first, "B": second}[dim.dim_param]

    return rename


def _value_info(model: onnx.ModelProto) -> None:
    model.graph.value_info.extend(onnx.shape_inference.infer_shapes(model).graph.value_info)


def _value_info_without_shapes(model: onnx.ModelProto) -> None:
    model.graph.value_info.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "tu")


def _value_info_of_initializer(model: onnx.ModelProto) -> None:
    model.graph.value_info.append(helper.make_tensor_value_info("k", onnx.TensorProto.FLOAT, [1]))


def _output_symbols(model: onnx.ModelProto) -> None:
    for value in model.graph.output:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            dim.dim_param = f"{value.name}_dim_{axis}"


def _documented(model: onnx.ModelProto) -> None:
    model.producer_name, model.domain, model.model_version = "größe", "org.example", 2**40
    helper.set_model_props(model, {"labels": "{0: '猫'}", "empty": ""})
    parts: list[Any] = [model, model.graph, *model.graph.node, *model.graph.input, *model.graph.initializer]
    for part in parts:
        part.doc_string = "Two lines,\nand 日本語."
    for dim in _all_dims(model)[:1]:
        dim.denotation = "DATA_BATCH"


def _other_domain_first(model: onnx.ModelProto) -> None:
    model.opset_import.insert(0, helper.make_opsetid("ai.onnx.ml", 2))


def _custom_domain_last(model: onnx.ModelProto) -> None:
    model.opset_import.append(helper.make_opsetid("org.example", 1))


def _newer_ir(model: onnx.ModelProto) -> None:
    model.ir_version = 10


ANNOTATIONS: dict[str, Callable[[onnx.ModelProto], None]] = {
    "no_value_info": lambda model: None,
    "value_info": _value_info,
    "value_info_no_shapes": _value_info_without_shapes,
    "value_info_initializer": _value_info_of_initializer,
    "output_symbols": _output_symbols,
    "documented": _documented,
    "other_domain_first": _other_domain_first,
    "unused_domain": _custom_domain_last,
    "newer_ir": _newer_ir,
    "dims_spaces": _dim_names("batch size", "sequence length"),
    "dims_sum": _dim_names("batch", "past_length + length"),
    "dims_formula": _dim_names("s0", "2*s0 - 1"),
    "dims_call": _dim_names("s0", "floor(s1/2) + 1"),
    "dims_hyphen": _dim_names("batch-size", "max-size"),
    "dims_like_values": _dim_names("p", "y"),
    "dims_non_ascii": _dim_names("批", "länge"),
}


@family(
    "models/annotation",
    form=list(ANNOTATIONS),
    shapes=("static", "symbolic"),
    where=lambda row: row["shapes"] == "symbolic" or not row["form"].startswith("dims"),
    quick=lambda row: tuple(row.values()) == ("value_info", "static"),
)
def annotation(draw: Draw, form: str, shapes: str) -> Example:
    plain = example(draw, _PLAIN, shapes)
    ANNOTATIONS[form](plain.model)
    return plain


_MALFORMED = {
    "sound": ("t = Neg(x)  y = Mul(t, x)", ""),
    "undefined_input": ("t = Neg(x)  y = Mul(t, missing)", "every input of a node must be defined"),
    "undefined_output": ("t = Neg(x)  z = Mul(t, x)", "every output of the graph must be defined"),
    "assigned_twice": ("t = Neg(x)  t = Abs(x)  y = Mul(t, x)", "a name must be assigned only once"),
    "cycle": ("t = Neg(y)  y = Mul(t, x)", "a graph must have no cycle"),
}


@family("models/malformed", form=list(_MALFORMED), quick=lambda row: row["form"] == "undefined_input")
def malformed(draw: Draw, form: str) -> Example:
    nodes, rule = _MALFORMED[form]
    broken = Broken(rule, "import", {"form": "sound"}) if rule else None
    graph = f"(float[A,3] x) => (float[A,3] y) {{ {nodes} }}"
    return example(draw, Form(graph, lambda x: -x * x, broken=broken), "static")

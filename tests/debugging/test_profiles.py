"""The TIDL profiles: what they flag, and that their fixes compute the same."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from conformance.authoring import Draw, model
from conformance.core.errors import SuiteError
from conformance.debugging.check import profiles
from conformance.debugging.check.profiles.facts import Facts

V8, V9, V11 = map(profiles.load, ("tidl-8.0", "tidl-9.1", "tidl-11.0"))


def weights(*shape):
    return Draw(str(shape)).array(shape)


def cell():
    graph = """g (float[1,512] x, float[1,512] p, float[1,1] cs) => (float[1,512] ns, float[1,1] nc) {
        d = Sub(x, p)  fl = Flatten(d)  ge = Gemm<transB=1>(fl, W, b)  i = Sigmoid(ge)
        m1 = Mul(i, x)  m2 = Mul(cs, p)  a = Add(m1, m2)
        sh = Constant<value=int64[4] {1,512,1,1}>()  r = Reshape(a, sh)  ns = Flatten(r)  nc = Add(i, cs) }"""
    return model(graph, 11, {"W": weights(1, 512) / 512, "b": weights(1)})


def computed_reshape(n):
    graph = f"""g (float[{n},4,3,5] x) => (float[{n},4,15] y) {{
        h = Relu(x)  m = Mul(h, k)  s = Shape(m)  z = Constant<value=int64 {{0}}>()  n = Gather(s, z)
        u = Unsqueeze<axes=[0]>(n)  r = Constant<value=int64[2] {{4,-1}}>()  sh = Concat<axis=0>(u, r)
        y = Reshape(m, sh) }}"""
    return model(graph, 11, {"k": weights(4, 1, 1)})


def found(flags):
    return {(flag.node, flag.rule) for flag in flags}


def fixed_alike(original, profile):
    """The fix, once it is shown to be valid, equal to the bit, and free of new refusals."""
    before = original.SerializeToString()
    fixed = profiles.fix(original, profile)
    assert original.SerializeToString() == before
    onnx.checker.check_model(fixed.model, full_check=True)
    assert (fixed.model.graph.input, fixed.model.graph.output) == (original.graph.input, original.graph.output)
    for size in (2, 3):
        feed = {
            v.name: Draw(v.name).array([d.dim_value or size for d in v.type.tensor_type.shape.dim])
            for v in original.graph.input
        }
        for want, got in zip(*(ReferenceEvaluator(m).run(None, feed) for m in (original, fixed.model)), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
    assert found(fixed.left) == found(profiles.flags(fixed.model, profile)) <= found(profiles.flags(original, profile))
    return fixed


def test_8_0_on_the_rank_2_cell():
    ranks = {(node, "elementwise-rank") for node in ("m1", "m2", "a", "nc")}
    broadcasts = {("m1", "mul-broadcast"), ("m2", "mul-broadcast")}
    assert found(profiles.flags(cell(), V8)) == {("d", "sub"), *ranks, *broadcasts}
    fixed = fixed_alike(cell(), V8)
    assert found(fixed.left) == broadcasts
    assert {node.op_type for node in fixed.model.graph.node} <= V8.operators | {"Constant"}
    assert "Could not cure 2 nodes:\n  Mul 'm1': it takes two inputs of equal shape" in profiles.show_fix(V8, fixed)


@pytest.mark.parametrize("n", [2, "N"])
@pytest.mark.parametrize("profile", [V9, V11], ids=lambda profile: profile.name)
def test_a_computed_reshape_without_shapes(profile, n):
    flags = profiles.flags(computed_reshape(n), profile)
    assert found(flags) >= {("m", "stored-shapes"), ("y", "constant-target"), ("s", "unlisted")}
    assert "h" not in {flag.node for flag in flags}
    fixed = fixed_alike(computed_reshape(n), profile)
    assert (fixed.left, [node.op_type for node in fixed.model.graph.node]) == ([], ["Relu", "Mul", "Reshape"])


@pytest.mark.parametrize(
    ("a", "b", "y"),
    [
        ("", "", ""),
        ("[3]", "[3]", "[3]"),
        ("[N,3]", "[3]", "[N,3]"),
        ("[N,M,3]", "[M,1]", "[N,M,3]"),
        ("[2,3,4,5]", "[4,5]", "[2,3,4,5]"),
        ("[4,1]", "[2,1,5]", "[2,4,5]"),
    ],
)
@pytest.mark.parametrize("profile", [V8, V9, V11], ids=lambda profile: profile.name)
def test_sub_is_rewritten_at_any_rank(profile, a, b, y):
    graph = f"g (float{a} a, float{b} b) => (float{y} y) {{ d = Sub(a, b)  e = Sub(k, d)  f = Sub(e, k) y = Add(f, d)}}"
    assert fixed_alike(model(graph, 13, {"k": np.float32(1.5)}), profile).left == []


def test_a_rewrite_that_would_add_a_refused_node_is_not_made():
    original = model("g (float[2,1,2,1,2] a, float[2,1,2,1,2] b) => (float[2,1,2,1,2] y) { y = Sub(a, b) }", 13)
    fixed = fixed_alike(original, V8)
    assert (fixed.model, fixed.changes, found(fixed.left)) == (original, [], {("y", "sub")})


@pytest.mark.parametrize(
    ("target", "cured"),
    [
        ("t = Concat<axis=0>(n, m, six)", True),
        ("t = Concat<axis=0>(six, m, n)", True),
        ("t = Concat<axis=0>(m, n, six)", False),
        ("p = Mul(n, m)  t = Concat<axis=0>(p, one, six)", False),
        ("w = Gather(s, two)  h = Div(w, two)  t = Concat<axis=0>(n, h, any)", True),
    ],
)
def test_a_target_becomes_constant_only_where_that_holds_for_every_size(target, cured):
    graph = f"""g (float[N,M,6] x) => (float[A,B,C] y) {{
        s = Shape(x)  n = Slice(s, zero, one)  m = Gather(s, one)  {target}  y = Reshape(x, t) }}"""
    sizes = {"zero": [0], "one": [1], "two": [2], "six": [6], "any": [-1]}
    left = fixed_alike(model(graph, 13, {name: np.array(v, np.int64) for name, v in sizes.items()}), V11).left
    assert (("y", "constant-target") not in found(left)) == cured


def test_what_only_a_subgraph_reads_survives_a_fix():
    graph = """g (float[2] a) => (float[2] y) { d = Sub(a, k)  y = If(yes) <
        then_branch = t () => (float[2] o) { o = Mul(d, k) }, else_branch = e () => (float[2] q) { q = Neg(d) }> }"""
    fixed = fixed_alike(model(graph, 13, {"k": weights(2), "yes": np.array(True)}), V8)
    assert found(fixed.left) == {("y", "unlisted")}


LAYER_NORM = """m = ReduceMean<axes=[-1]>(x)  d = Sub(x, m)  p = Pow(d, two)  v = ReduceMean<axes=[-1]>(p)
    e = Add(v, two)  s = Sqrt(e)  y = Div(d, s)"""


def patches(rows, columns, joined):
    """Every other row and column in all four ways, as a Swin transformer merges patches."""
    names, starts = (
        ["zero", "one", "pair", "last"],
        [("zero", "zero"), ("one", "zero"), ("zero", "one"), ("one", "one")],
    )
    lines = [
        f"r{n} = Slice(x, {a}, end, {names[rows]}, pair)  c{n} = Slice(r{n}, {b}, end, {names[columns]}, pair)"
        for n, (a, b) in enumerate(starts)
    ]
    return f"{' '.join(lines)}  y = Concat<axis={joined}>(c0, c1, c2, c3)"


NODES = [
    ("y = Conv<strides=[2,2]>(x, w7)", "", "", ""),
    ("y = Conv<strides=[2,2]>(x, w4)", "conv-stride-2", "conv-stride-2", ""),
    ("y = Conv<strides=[4,4]>(x, w4)", "conv-stride-4", "", ""),
    ("y = Conv<strides=[4,4]>(x, w7)", "conv-stride-4", "conv-stride-4", "conv-stride-4"),
    ("y = Conv<strides=[1,2]>(x, w7)", "", "", "conv-strides"),
    ("y = Conv<strides=[2,2], group=4>(x, deep5)", "depthwise-stride", "depthwise-stride", ""),
    ("y = ConvTranspose<strides=[2,2]>(x, w4)", "", "", ""),
    ("y = ConvTranspose(x, w4)", "deconvolution", "deconvolution", "deconvolution"),
    ("y = Softmax(x)", "flat-input", "", ""),
    ("y = Softmax<axis=1>(x)", "flat-input", "softmax-axis", "softmax-axis"),
    ("y = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x)", "", "", "pooling"),
    ('y = Resize<mode="linear">(x, , twice)', "", "", ""),
    ('y = Resize<mode="linear">(x, , thrice)', "resize-factor", "resize-factor", "resize-factor"),
    ("y = Resize(x, , twice)", "", "", "resize-half-pixel"),
    ("y = Pad(x, channels)", "", "", "pad"),
    ("y = Clip(x, two)", "", "", "clip"),
    ("y = Clip(x, , two)", "", "", ""),
    ("y = ReduceMax<axes=[2]>(x)", "unlisted", "unlisted", ""),
    ("y = ReduceMax<axes=[1]>(x)", "unlisted", "unlisted", "reduce"),
    ("y = Mul(x, row)", "mul-broadcast", "", ""),
    ("y = Mul(x, two)", "", "", ""),
    ("y = Erf(x)", "unlisted", "unlisted", "only-fused"),
    (LAYER_NORM, "reduce-mean sub unlisted", "", ""),
    (
        LAYER_NORM.replace("-1", "1"),
        "reduce-mean sub unlisted",
        "reduce-mean sub unlisted",
        "reduce-mean stored-shapes sub",
    ),
    ("y = ReduceMax(x)", "unlisted", "unlisted", "reduce"),
    ("y = Slice(x, zero, four, last)", "unlisted", "slice-axis", ""),
    ("y = Slice(x, zero, one, one)", "unlisted", "", ""),
    ("y = Slice(x, zero, end, last)", "unlisted", "", ""),
    (patches(1, 2, 3), "unlisted", "", ""),
    (patches(2, 3, 1), "unlisted", "slice-axis slice-step", "slice-step"),
    (
        "a = Slice(x, zero, end, last, pair)  b = Slice(a, zero, one, one)  y = Concat<axis=1>(b, b)",
        "unlisted",
        "slice-axis slice-step",
        "slice-step",
    ),
    ("a = Slice(x, four, end, last)  b = Slice(x, zero, four, last)  y = Concat<axis=3>(a, b)", "unlisted", "", ""),
    ("a = Reshape(x, split)  b = Transpose<perm=[0,2,1,3,4]>(a)  y = Reshape(b, joined)", "", "", ""),
    ("a = Reshape(x, split)  b = Transpose<perm=[0,1,2,4,3]>(a)  y = Reshape(b, joined)", "unlisted", "", ""),
    ("w = DequantizeLinear(bytes, two)  y = Conv(x, w)", "unlisted", "unlisted", ""),
    ("q = QuantizeLinear(w4, two)  w = DequantizeLinear(q, two)  y = Conv(x, w)", "unlisted", "unlisted", ""),
    (
        "q = QuantizeLinear(x, two)  w = DequantizeLinear(q, two)  y = Conv(x, w)",
        "unlisted",
        "unlisted",
        "one-variable",
    ),
]


@pytest.mark.parametrize("row", NODES, ids=lambda row: row[0][:50])
def test_the_published_limits(row):
    constants = {"w7": weights(4, 4, 7, 7), "w4": weights(4, 4, 4, 4), "deep5": weights(4, 1, 5, 5), "row": weights(16)}
    constants |= {"twice": np.float32([1, 1, 2, 2]), "thrice": np.float32([1, 1, 3, 3]), "two": np.float32(2)}
    constants |= {"channels": np.int64([0, 1, 0, 0, 0, 0, 0, 0])}
    vectors = {"zero": [0], "one": [1], "pair": [2], "last": [3], "four": [4], "end": [99]}
    vectors |= {"split": [1, 2, 2, 16, 16], "joined": [1, 4, 16, 16]}
    constants |= {name: np.int64(items) for name, items in vectors.items()} | {"bytes": np.ones((4, 4, 1, 1), np.int8)}
    made = model(f"g (float[1,4,16,16] x) => (float[A,B,C,D] y) {{ {row[0]} }}", 13, constants)
    broken = [" ".join(sorted({flag.rule for flag in profiles.flags(made, profile)})) for profile in (V8, V9, V11)]
    assert broken == list(row[1:])


@pytest.mark.parametrize(("keepdims", "after"), [(1, []), (0, ["Flatten"])])
def test_a_dynamo_export_loses_its_allowzero_and_its_spatial_mean(keepdims, after):
    graph = f"""g (float[N,4,6,6] x) => (float[N,4] y) {{
        m = ReduceMean<keepdims={keepdims}>(x, axes)  y = Reshape<allowzero=1>(m, target) }}"""
    made = model(graph, 20, {"axes": np.int64([-1, -2]), "target": np.int64([-1, 4])})
    assert "GlobalAveragePool" in profiles.flags(made, V11)[0].cure
    fixed = profiles.fix(made, V11)
    assert (fixed.left, [n.op_type for n in fixed.model.graph.node]) == ([], ["GlobalAveragePool", *after, "Reshape"])
    before, now = (ReferenceEvaluator(each).run(None, {"x": weights(2, 4, 6, 6)}) for each in (made, fixed.model))
    np.testing.assert_allclose(now, before, atol=1e-6)


def test_allowzero_stays_where_a_dim_is_0_and_a_mean_where_it_is_not_spatial():
    graph = """g (float[2,4,6,6] x, float[0,3] e) => (float[2,1,6,6] m, float[3,0] y) {
        m = ReduceMean(x, axes)  y = Reshape<allowzero=1>(e, target) }"""
    fixed = profiles.fix(model(graph, 20, {"axes": np.int64([1]), "target": np.int64([3, 0])}), V11)
    assert (fixed.changes, found(fixed.left)) == ([], {("m", "reduce-mean"), ("y", "allowzero")})


def test_weights_in_an_external_file_are_not_needed():
    external = cell()
    for tensor in external.graph.initializer:
        onnx.external_data_helper.set_external_data(tensor, "absent.bin")
        tensor.ClearField("raw_data")
    assert profiles.flags(external, V8) == profiles.flags(cell(), V8)
    assert profiles.fix(external, V8).left == profiles.fix(cell(), V8).left


def test_a_constant_without_its_data_is_rewritten_by_nodes():
    made = model("g (float[1,3] a) => (float[1,3] y) { y = Sub(a, k) }", 13, {"k": weights(3)})
    made.graph.initializer[0].ClearField("raw_data")
    made.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    fixed = profiles.fix(made, V8)
    assert (fixed.left, fixed.model.graph.initializer[0]) == ([], made.graph.initializer[0])


@pytest.mark.parametrize("name", profiles.names())
def test_rules_name_real_operators_and_facts(name):
    profile = profiles.load(name)
    assert all(map(onnx.defs.has, profile.operators))
    for rule in profile.rules:
        attributes = {attribute for op in rule.ops for attribute in onnx.defs.get_schema(op).attributes}
        assert all(hasattr(Facts, fact) or fact in attributes for fact in [*rule.when, *rule.need]), rule.name


def test_the_printed_form_is_a_prediction_with_its_sources():
    text = profiles.show_flags(V8, profiles.flags(cell(), V8))
    assert "would refuse 5 nodes.\nThis is predicted from published limits" in text
    assert "  Sub 'd': Sub is not supported\n    cure: add the negated operand instead (--fix does) [1]" in text
    assert "[1] TI's support forum" in text
    assert "predicted" in profiles.show_flags(V8, [])


def test_a_misspelt_profile_gets_a_suggestion():
    with pytest.raises(SuiteError, match=r"Did you mean 'tidl-9\.1'"):
        profiles.load("tidl9.1")

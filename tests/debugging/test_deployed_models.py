"""What exporters really write, in small, and the answer that a deployer needs from `check` for each."""

import re

import numpy as np
import onnx
import pytest
from clinic import FAULTY, small
from onnx import helper

from conformance.authoring import Draw, model
from conformance.core.case import Case
from conformance.core.graph.edit import refill
from conformance.core.graph.types import dims_of
from conformance.debugging.model.overrides import Overrides
from conformance.failures.budgets import Within
from conformance.findings.lookup import find
from conformance.judging import disputes

pinned = pytest.mark.environment


def weights(**shapes):
    return {name: Draw(name).array(shape, "f32", -0.5, 0.5) for name, shape in shapes.items()}


def declaring(proto, **values):
    """Adds `value_info`, from an element type and dims for each name."""
    proto.graph.value_info.extend(helper.make_tensor_value_info(name, *declared) for name, declared in values.items())
    return proto


def tagger(direction="bidirectional"):
    """Two packed LSTM layers. onnx.reference ignores their `sequence_lens`."""
    sides = 2 if direction == "bidirectional" else 1
    graph = f"""g (float[batch,seq,4] x, int32[batch] lens) => (float[?,?,4] y) {{
        t = Transpose<perm=[1,0,2]>(x)
        a = LSTM<hidden_size=4, direction="{direction}">(t, w, r, , lens)
        b = ReduceSum<keepdims=0>(a, one)
        c = LSTM<hidden_size=4, direction="{direction}">(b, w, r, , lens)
        d = ReduceSum<keepdims=0>(c, one)
        y = Tanh(d) }}"""
    return model(graph, 17, weights(w=[sides, 16, 4], r=[sides, 16, 4]) | {"one": np.int64([1])})


@pytest.mark.parametrize(("importer", "env"), [("reference", None), pytest.param("opencv", "linux", marks=pinned)])
def test_the_statement_settles_a_dispute_about_an_lstm(clinic, importer, env):
    found = clinic(tagger(), importer, env=env)
    assert (found.result.verdict, found.result.evidence) == ("wrong-value", "onnxruntime+statement")
    assert (found.fault.node.output, found.fault.alone) == (["a"], True)
    assert "The two runtimes part at LSTM that gives 'a'" in clinic.printed


def test_a_dispute_about_what_the_spec_leaves_open_stands(clinic):
    result = clinic(tagger("forward"), "reference").result
    assert result.verdict == "unscored" and "they part at LSTM" in result.message


@pytest.mark.parametrize("statements", [True, False])
def test_with_stored_outputs_the_lstm_is_blamed(clinic, monkeypatch, statements):
    case = clinic.subject(tagger()).case
    stored = Case("m", tagger(), case.inputs, clinic.inspector.run(case).outputs, stored=True)
    if not statements:
        monkeypatch.setattr(disputes, "_definitions", dict)
    found = clinic(stored, "reference")
    assert (found.result.evidence, found.fault.node.output) == ("stored+onnxruntime", ["a"])


def decoder(total="total"):
    """One step with a cache. The mask must cover the cached tokens and the new ones."""
    graph = f"""g (float[batch,seq,4] x, float[batch,total] keep, float[batch,past,4] cache)
        => (float[batch,seq,4] y, float[batch,"{total}",4] present) {{
        present = Concat<axis=1>(cache, x)  keys = Transpose<perm=[0,2,1]>(present)  scores = MatMul(x, keys)
        row = Unsqueeze(keep, one)  masked = Mul(scores, row)  shape = Shape(masked)
        again = Reshape(masked, shape)  y = MatMul(again, present) }}"""
    return model(graph, 17, {"one": np.int64([1])})


def test_a_decoder_gets_sizes_that_add_up_and_none_is_1(clinic):
    subject = clinic.subject(decoder())
    assert (subject.invented_sizes, subject.warnings) == ({"batch": 2, "seq": 5, "total": 12, "past": 7}, [])


def test_a_sum_that_nothing_names_is_found_by_trying(clinic):
    graph = """g (float[b,l] x, float[b,m] u, float[b,n] v) => (float[b,l] y) {
        t = Neg(u)  w = Neg(v)  c = Concat<axis=1>(t, w)  y = Add(x, c) }"""
    assert clinic.subject(model(graph, 17)).invented_sizes == {"b": 2, "l": 12, "m": 5, "n": 7}


def test_a_fall_back_to_1_is_said(clinic):
    [warning] = clinic.subject(small("y = Reshape(x, s)", 17, {"s": np.int64([1, 3])}, "[N,3]")).warnings
    assert warning.startswith("N fell back to size 1") and "With N=2, the model does not run" in warning


@pinned
def test_tract_is_blamed_at_the_node_whose_declared_shape_it_refuses(clinic):
    proto = declaring(decoder("seq + past"), masked=(onnx.TensorProto.FLOAT, ["batch", "seq", "seq + past"]))
    found = clinic(proto, "tract", env="linux")
    assert (found.fault.node.output, found.fault.confirmed) == (["masked"], True)
    assert "clear the declared shapes" in clinic.cures


@pinned
def test_a_shape_that_the_binding_cannot_return_does_not_stand_in_the_way_of_confirming(clinic):
    graph = """g (float[N,1,H,4] x) => (float[N,1,H,4] y) { p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
        s = Shape(x)  y = Resize<mode="linear">(p, , , s) }"""
    found = clinic(model(graph, 17), "tract", env="linux")
    assert (found.result.state, found.fault.node.op_type, found.fault.confirmed) == ("error at run", "Resize", True)


def stale():
    graph = "g (float[batch,seq,4] x) => (float[batch,7,4] y) { a = Relu(x)  b = Neg(a)  y = MatMul(b, w) }"
    return declaring(model(graph, 17, weights(w=[4, 4])), b=(onnx.TensorProto.FLOAT, ["batch", 7, 4]))


def test_stale_declarations_are_named_and_do_not_stop_the_judging(clinic):
    assert clinic(stale(), "reference").result.verdict == "pass"
    assert "2 stale declared shapes" in clinic.printed
    assert "'b', declared as [batch, 7, 4] and computed as [2, 5, 4]" in clinic.printed


@pinned
def test_stale_declarations_are_blamed_and_cleared(clinic):
    assert clinic(stale(), "opencv", env="linux").result.verdict == "pass"
    found = clinic(stale(), "tract", env="linux")
    assert (found.fault.node.output, clinic.cures) == (["b"], ["clear the declared shapes"])


def transducer():
    graph = """g (float[T,16] feats, int64 n) => (float[16] y) { e = Tanh(feats)
        y = Loop(n, , start) <body = step (int64 t, bool c, float[16] h) => (bool d, float[16] next) {
            d = Identity(c)  frame = Gather(e, t)  s = Add(frame, h)  next = Cosh(s) }> }"""
    return model(graph, 17, weights(start=[16]))


def test_a_trip_count_fits_the_frames_and_the_search_enters_the_loop(clinic):
    frames = Draw("feats").array([2, 16], "f32", -1, 0)
    found = clinic(transducer(), FAULTY, Overrides({"T": 2}, {"feats": (2, 16)}, {"feats": frames}))
    assert "n: int64[] = 2, invented" in clinic.printed
    assert [node.op_type for node in [*found.fault.inside, found.fault.node]] == ["Loop", "Cosh"]


@pinned
def test_the_search_enters_a_loop_where_the_message_lists_several_operators(clinic):
    graph = """g (float[1] x, int64 n) => (float[?] y, float[1] last) { s = SequenceConstruct(start)
        last, all = Loop(n, go, x, s) <body = step (int64 t, bool c, float[1] h, seq(float[1]) a)
            => (bool d, float[1] next, seq(float[1]) b) { d = Identity(go)  v = Tanh(h)  emit = Greater(v, start)
            next, b = If(emit) <
                then_branch = one () => (float[1] e, seq(float[1]) p) { p = SequenceInsert(a, v)  e = Identity(v) },
                else_branch = two () => (float[1] f, seq(float[1]) q) { f = Identity(h)  q = Identity(a) }> }>
        y = ConcatFromSequence<axis=0>(all) }"""
    found = clinic(model(graph, 17, {"go": np.True_, "start": np.float32([0])}), "openvino", env="linux")
    assert [node.op_type for node in [*found.fault.inside, found.fault.node]] == ["Loop", "If", "SequenceInsert"]


def test_a_model_out_of_order_is_judged_with_a_warning_and_cured_by_sorting(clinic):
    proto = small("h = Cast<to=10>(x) \n r = Relu(h) \n y = Cast<to=1>(r)")
    refill(proto.graph.node, [*proto.graph.node[1:], proto.graph.node[0]])
    assert clinic(proto, "onnxruntime").result.verdict == "pass"
    assert "Warning: the model is invalid: its nodes are not in order. onnxruntime runs it" in clinic.printed
    found = clinic(proto, "checker")
    assert (found.result.state, found.fault, clinic.cures) == ("error at import", None, ["sort the nodes"])


@pinned
def test_an_error_that_quotes_a_symbol_is_the_same_with_pinned_shapes(clinic):
    graph = "g (float16[batch,4] x) => (float16[batch,4] y) { y = Gemm(x, w, b) }"
    constants = {name: value.astype(np.float16) for name, value in weights(w=[4, 4], b=[4]).items()}
    found = clinic(model(graph, 17, constants), "tract", env="linux")
    assert "batch,4" in found.result.message and "another way" not in clinic.printed


@pinned
def test_an_if_whose_branches_differ_in_rank_is_blamed_and_not_the_relu_after_it(clinic):
    graph = """g (float[1,3] x, bool c) => (float[3] y) {
        a = If(c) <then_branch = t () => (float[3] p) { p = Squeeze(x, zero) },
                   else_branch = e () => (float[1,3] q) { q = Neg(x) }>
        y = Relu(a) }"""
    found = clinic(
        model(graph, 17, {"zero": np.int64([0])}), "tvm", Overrides(values={"c": np.array(True)}), env="linux"
    )
    assert (found.fault.node.op_type, found.fault.confirmed) == ("If", True)


def test_a_profile_fix_pins_and_folds_the_sizes_given_and_names_those_that_were_not(cli):
    graph = """g (float[N,1,H,4] x) => (float[N,1,H,4] y) {
        s = Shape(x)  h = Gather(s, two)  f = Cast<to=1>(h)  y = Mul(x, f) }"""
    onnx.save(model(graph, 17, {"two": np.int64(2)}), cli.folder / "m.onnx")
    done = cli("check", "m.onnx", "--importer=checker", "--profile=tidl-9.1", "--dim=H=64", "--fix=out.onnx")
    graph = onnx.load(cli.folder / "out.onnx").graph
    assert ([node.op_type for node in graph.node], dims_of(graph.input[0].type)) == (["Mul"], [2, 1, 64, 4])
    assert "only these sizes: N=2, H=64" in done.out and "you did not choose N=2." in done.out


def test_the_frameworks_outputs_are_an_oracle_for_each_data_set(cli):
    onnx.save(small("y = Softsign(x)", shape="[N,3]"), cli.folder / "m.onnx")
    options = []
    for rows in (2, 4):
        x = Draw("x").array([rows, 3], "f64")
        np.savez(cli.folder / f"in{rows}.npz", x=x)
        np.savez(cli.folder / f"out{rows}.npz", y=x / (1 + abs(x)))
        options += [f"--inputs=in{rows}.npz", f"--expected=out{rows}.npz"]
    done = cli("check", "m.onnx", f"--importer={FAULTY}", "--rtol=0.01", "--out=out", *options)
    [row] = cli.results("out").values()
    assert (done.status, row["evidence"]) == (0, "stored+onnxruntime+reference")
    assert "data set 1: N=4" in done.out and "e-03, within your --rtol 0.01 and --atol 0" in done.out


def test_expected_outputs_that_no_runtime_gives_blame_no_importer(clinic):
    x = Draw("x").array([2, 3])
    found = clinic(small("y = Neg(x)"), "reference", Overrides(values={"x": x}, expected=[x]))
    assert found.result.verdict == "unscored" and "no runtime gives your expected outputs" in clinic.printed


def test_a_tolerance_can_be_tighter_than_ours_and_the_node_is_still_found(clinic):
    proto = small("a = Exp(x) \n b = Sqrt(a) \n y = Neg(b)")
    assert "largest error" in clinic(proto).result.message
    found = clinic(proto, tolerance=Within("none"))
    assert (found.result.verdict, found.fault.node.op_type) == ("wrong-value", "Sqrt")


def test_several_shapes_run_on_one_imported_model(clinic):
    subject = clinic.subject(decoder(), Overrides({"seq": 3, "past": 2}), Overrides({"seq": 1, "past": 5}))
    assert [feed["keep"].shape for feed in subject.case.inputs] == [(2, 5), (2, 6)]


def test_a_failure_is_linked_to_the_suites_finding_with_its_condition(cli):
    importer = f"--importer={FAULTY.replace(':Faulty', ':NoSymbolicErf')}"
    onnx.save(small("a = Relu(x) \n y = Erf(a)", shape="[rows,3]"), cli.folder / "m.onnx")
    assert cli("run", "-n1", "--case=Erf/*", importer).status == 1
    done = cli("check", "m.onnx", importer, "--out=out")
    finding = cli.about("out")["check"]["NoSymbolicErf"]["finding"]
    assert find(finding, [cli.folder / "reports"]).finding.results[0].case == "Erf/13/f32-symbolic"
    assert f"The suite's finding: {finding}" in done.out and re.search("There it fails .*symbolic", done.out)
    assert "It does not fail this way where its operands have fixed shapes." in done.out

import signal
import struct
import subprocess
import sys
import time
import venv
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest
from buried import bury
from onnx import helper, numpy_helper
from paths import SUPPORT

from conformance import environments
from conformance.authoring.models import model
from conformance.core.case import Case
from conformance.core.description import Limits, Selection
from conformance.core.errors import SuiteError
from conformance.core.graph.tensors import tensors_of
from conformance.core.graph.walk import all_nodes, graphs_of, runtime_inputs, subgraphs_of
from conformance.corpus.folders import read_case, write_case
from conformance.corpus.selection import select
from conformance.debugging.reduce.budget import Costs, TimeBudget
from conformance.debugging.reduce.names import anonymous
from conformance.debugging.reduce.passes import shrink
from conformance.debugging.reduce.predicate import FailurePredicate, Observer
from conformance.debugging.reduce.reduction import Reduction
from conformance.debugging.reduce.values import private_names, scrub, values_of
from conformance.debugging.reduce.writing import require_room, without_paths
from conformance.judging.inspector import Inspector
from conformance.judging.model_judge import ModelJudge
from conformance.judging.oracles import Oracles

FAULTY = SUPPORT / "faulty_importers.py"
WEIGHT, INTEGER = 1234.5625, 987654321
MARKS = [b"secret", b"1234.5", b"987654", struct.pack("<f", WEIGHT), struct.pack("<q", INTEGER)]
MARKS += [onnx.AttributeProto(i=INTEGER).SerializeToString()[1:]]  # as a varint


def case_of(graph, opset=18, constants=None, **inputs):
    return Case("any", model(graph, opset, constants), (inputs,), stored=True)


def ramp(*shape):
    return (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) % 11 + 1) / 8


def operators(case):
    return [node.op_type for node in all_nodes(case.model)]


def marked():
    """A model with a mark wherever ONNX lets one stand, and an Erf."""
    weights = ", ".join([str(WEIGHT)] * 6)
    graph = f"""SECRET (float[SECRET_n, 6] SECRET_x, string[2] SECRET_words, bool SECRET_flag, int64[1,2] SECRET_ids)
        => (float[SECRET_n, 6] SECRET_y, int64[2] SECRET_labels, int64[1,2] SECRET_rows)
        <int64[3] SECRET_table = {{{INTEGER}, {INTEGER}, {INTEGER}}}, float SECRET_bias = {{{WEIGHT}}}> {{
        SECRET_a = MatMul(SECRET_x, SECRET_w)
        SECRET_b = SECRET.domain.SECRET_function <SECRET_slope = {WEIGHT}, SECRET_count = {INTEGER}> (SECRET_a)
        SECRET_c = If (SECRET_flag) <
            then_branch = SECRET_then () => (float[SECRET_n, 6] SECRET_t) <float[6] SECRET_u = {{{weights}}}> {{
                SECRET_t = Add(SECRET_b, SECRET_u) }},
            else_branch = SECRET_else () => (float[SECRET_n, 6] SECRET_t) {{
                SECRET_k = Constant <value_floats = [{weights}]> ()
                SECRET_t = Sub(SECRET_b, SECRET_k) }}>
        SECRET_d = ai.onnx.ml.Scaler <offset = [{weights}], scale = [{weights}]> (SECRET_c)
        SECRET_e = com.microsoft.FusedMatMul <alpha = {WEIGHT}, __SECRET = 1> (SECRET_d, SECRET_w)
        SECRET_f = Einsum <equation = "se,ec,cr,et->sr"> (SECRET_e, SECRET_w, SECRET_w, SECRET_w)
        SECRET_g = Add <__SECRET = "SECRET"> (SECRET_f, SECRET_bias)
        SECRET_y = Erf(SECRET_g)
        SECRET_labels = ai.onnx.ml.LabelEncoder <keys_strings = ["SECRET_1", "SECRET_2"],
            values_int64s = [{INTEGER}, 2], default_int64 = {INTEGER}> (SECRET_words)
        SECRET_rows = Gather(SECRET_table, SECRET_ids)
    }}"""
    function = f"""<domain: "SECRET.domain", opset_import: ["" : 18]>
        SECRET_function <SECRET_slope, SECRET_count, SECRET_spare: float = {WEIGHT}> (SECRET_p) => (SECRET_s) {{
        SECRET_q = Constant <value = float[6] SECRET_tensor {{{weights}}}> ()
        SECRET_r = Mul(SECRET_p, SECRET_q)
        SECRET_s = LeakyRelu <alpha: float = @SECRET_slope> (SECRET_r)
    }}"""
    unused = """<domain: "SECRET.other", opset_import: ["com.microsoft" : 1]>
        SECRET_unused (SECRET_p) => (SECRET_s) { SECRET_s = com.microsoft.SECRET_op <SECRET = 1> (SECRET_p) }"""
    opsets = {"": 18, "ai.onnx.ml": 2, "com.microsoft": 1, "SECRET.idle": 1}
    made = model(graph, opsets, {"SECRET_w": np.full((6, 6), WEIGHT, np.float32)}, functions=[function, unused])
    made.ir_version, made.model_version = 10, INTEGER
    made.producer_name = made.producer_version = made.domain = "SECRET"
    made.graph.value_info.append(helper.make_tensor_value_info("SECRET_a", 1, ["SECRET_m", 6]))
    made.graph.quantization_annotation.add(tensor_name="SECRET_a")
    made.training_info.add().algorithm.name = "SECRET"
    nodes, values = all_nodes(made), [v for g in graphs_of(made) for v in [*g.input, *g.output, *g.value_info]]
    for number, node in enumerate(nodes):
        node.name = f"SECRET_{number}"
    for part in [made, *graphs_of(made), *made.functions, *nodes, *values, *tensors_of(made)]:
        part.doc_string = "SECRET"
        part.metadata_props.add(key="SECRET", value="SECRET")
        part.MergeFromString(b"\xfa\x7f\x06SECRET")  # a field that this onnx does not know
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        attribute.doc_string = "SECRET"
    made.graph.input[0].type.denotation = made.graph.input[0].type.tensor_type.shape.dim[1].denotation = "SECRET"
    made.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.full(3, INTEGER), "SECRET_table"))
    weight = made.graph.initializer[-1]
    external = {"SECRET.data": weight.raw_data + b"SECRET"}
    onnx.external_data_helper.set_external_data(weight, "SECRET.data", 0, len(weight.raw_data))
    weight.ClearField("raw_data")
    feed = [
        np.full((3, 6), WEIGHT, np.float32),
        np.array(["SECRET_1", "SECRET"], object),
        np.array(True),
        np.array([[0, 2]]),
    ]
    return Case("SECRET", made, (dict(zip([v.name for v in made.graph.input], feed, strict=True)),), external=external)


def leaks(*folders):
    paths = [path for folder in folders for path in folder.rglob("*")]
    contents = {path: path.name.encode() + (path.read_bytes() if path.is_file() else b"") for path in paths}
    return {(p.name, mark) for p, text in contents.items() for mark in MARKS if mark in text or mark.upper() in text}


@pytest.fixture
def reduce(cli):
    """Has a cache and a temporary folder of its own, so that a test can look at all that was written."""
    for variable, name in {"ONNX_CONFORMANCE_CACHE": "cache", "TMPDIR": "temp", "TEMP": "temp", "TMP": "temp"}.items():
        (cli.folder / "written" / name).mkdir(parents=True, exist_ok=True)
        cli.variables[variable] = str(cli.folder / "written" / name)

    def call(case, importer, *more, how=cli):
        write_case(cli.folder / "SECRET", case, (), {})
        named = f"{FAULTY}:{importer}" if importer[0].isupper() else importer
        out = [] if any(each.startswith("--out") for each in more) else ["--out=written/out"]
        return how("reduce", "SECRET", f"--importer={named}", *out, *more)

    call.written, call.out = cli.folder / "written", cli.folder / "written/out"
    call.result = lambda: read_case(call.out, "reduced")
    return call


@pytest.fixture(scope="module")
def shrunk():
    """The reducer on a plain predicate."""
    with closing(Oracles(Limits())) as oracles:
        observer = Observer(oracles)

        def run(case, predicate):
            def fails(candidate):
                try:
                    onnx.checker.check_model(candidate.model, full_check=True)
                except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
                    return False
                return predicate(candidate) and observer(candidate) is not None

            case = anonymous(case)[0]
            assert fails(case)
            reduction = Reduction(case, fails, observer, bool, private_names(case, ()))
            shrink(reduction)
            return reduction

        run.observer = observer
        yield run


def test_nothing_private_is_written_when_the_failure_needs_all_of_the_model(cli, reduce):
    done = reduce(marked(), "NeedsEverything")
    assert done.status == 0, done
    assert {mark for _, mark in leaks(cli.folder / "SECRET")} == set(MARKS) - {b"1234.5", b"987654"}
    result = reduce.result()
    assert result.model.functions and result.external and "If" in result.operators
    assert "too much" in (reduce.out / "report.md").read_text(encoding="utf-8")
    assert not leaks(reduce.written)
    assert b"se,ec" not in result.data


def test_nothing_private_is_written_when_the_time_is_up(reduce):
    done = reduce(marked(), "NoErf", "--minutes=0.000001")
    assert done.status == 0, done
    assert "The time is up" in done.out
    assert {"LabelEncoder", "If", "FusedMatMul"} <= reduce.result().operators
    assert not leaks(reduce.written)


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_an_interrupt_keeps_the_best_result_and_nothing_private(cli, reduce):
    (cli.folder / "stall").touch()
    process = reduce(marked(), "Stalls", how=cli.start)
    while (cli.folder / "stall").exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate()
    assert (process.returncode, "Interrupted" in out) == (0, True), err
    assert {"Erf", "If"} <= reduce.result().operators
    assert not leaks(reduce.written)


def test_a_real_weight_is_written_only_when_told_to(reduce):
    weights = ramp(40)
    weights[0] = WEIGHT  # it is still there when the tensor has been cut to two values
    case = case_of("g (float[40] x) => (float[40] y) { a = Mul(x, w)  y = Relu(a) }", 18, {"w": weights}, x=ramp(40))
    done = reduce(case, "OneWeight")
    assert (done.status, reduce.out.exists()) == (1, False)
    assert "real weights" in done.out
    done = reduce(case, "OneWeight", "--keep-weights")
    assert (done.status, "NOT SAFE TO SHARE" in done.out) == (0, True)
    assert numpy_helper.to_array(reduce.result().model.graph.initializer[0]).tolist() == [WEIGHT, 0.25]


def test_a_failure_that_needs_a_name_is_not_written(reduce):
    done = reduce(case_of("g (float[2] SECRET) => (float[2] y) { y = Relu(SECRET) }", SECRET=ramp(2)), "OneName")
    assert (done.status, reduce.out.exists(), "names" in done.out) == (1, False, True)


def test_a_buried_bug_of_onnxruntime_gives_a_working_reproducer(reduce):
    graph = "g (float[2,3] x) => (float[2,3] y) { mid = Cast <to = 1> (x)  r = Div(one, den)  y = Mul(mid, r) }"
    done = reduce(bury(case_of(graph, 17, dict.fromkeys(["one", "den"], np.float32(1)), x=ramp(2, 3))), "onnxruntime")
    assert done.status == 0, f"if the pinned onnxruntime has mended this fusion, use another of its bugs: {done.err}"
    assert operators(reduce.result()) == ["Cast", "Div", "Mul"]
    assert "float32[] {1.0}" in done.out
    assert subprocess.run([sys.executable, reduce.out / "reproduce.py"], capture_output=True).returncode == 1


@pytest.mark.environment
def test_a_buried_loop_is_found_in_tract(cli):
    graph = """g (float[2] x) => (float[2] y) <int64 n = {3}, bool go = {1}> { y = Loop(n, go, x) <body =
        step (int64 i, bool c, float[2] v) => (bool d, float[2] w) { d = Identity(c)  w = Add(v, v) }> }"""
    write_case(cli.folder / "big", bury(case_of(graph, 11, x=ramp(2))), (), {})
    assert cli("reduce", "big", "--env=linux", "--importer=tract", "--out=out").status == 0
    assert operators(read_case(cli.folder / "out", "reduced")) == ["Loop", "Identity", "Identity"]


@pytest.mark.parametrize(("importer", "operator"), [("SubAdds", "Sub"), ("DiesOfErf", "Erf")])
def test_wrong_answers_and_crashes(reduce, importer, operator):
    graph = "g (float[3,4] x) => (float[3,4] y) { a = Tanh(x)  b = Erf(a)  c = Sub(b, x)  y = Exp(c) }"
    assert reduce(case_of(graph, x=ramp(3, 4)), importer).status == 0
    assert operators(reduce.result()) == [operator]


def test_it_keeps_passing_in_the_environment_that_passes(cli, reduce, not_under_wine):
    for name in ("new", "old"):
        venv.create(cli.folder / name)
        [packages] = (cli.folder / name).glob("[Ll]ib/**/site-packages")
        (packages / "ours.pth").write_text(str(Path(onnx.__file__).parents[1]))
    graph = "g (float[3] x) => (float[3] y) { a = Tanh(x)  b = Neg(a)  c = Erf(b)  y = Exp(c) }"
    assert reduce(case_of(graph, x=ramp(3)), "ByInterpreter", "--python=new", "--python=old").status == 0
    assert operators(reduce.result()) == ["Tanh", "Erf"]
    assert "while the verdict is pass" in (reduce.out / "report.md").read_text(encoding="utf-8")


def test_bad_usage_is_one_line_and_changes_nothing(cli, reduce):
    case = case_of("g (float[2] x) => (float[2] y) { y = Erf(x) }", x=ramp(2))
    for importer, more, message in [("SubAdds", [], "no failure to reduce"), ("NoErf", ["--out=SECRET"], "in the way")]:
        done = reduce(case, importer, *more)
        assert (done.status, message in done.err, done.err.count("\n")) == (2, True, 1)
        assert read_case(cli.folder / "SECRET", "any").digest == case.digest
        assert not reduce.out.exists()


def test_a_shape_computation_becomes_a_formula_that_holds_at_any_size(shrunk):
    graph = """g (float[n,8] x) => (float[?,?] y) <int64[1] zero = {0}, int64[1] one = {1}, int64[1] rest = {-1}> {
        t = Transpose(x)  square = MatMul(x, t)  s = Softmax(square)  flat = Reshape(s, rest)
        short = Slice(flat, zero, rest)  dims = Shape(x)  n = Slice(dims, zero, one)
        a = Add(n, one)  b = Sub(n, one)  c = Abs(b)  d = Neg(c)  e = Neg(d)
        target = Concat <axis = 0> (a, e)  r = Reshape(short, target)  y = Relu(r) }"""

    def fails(case):
        """A Reshape to n + 1 by n - 1, under a symbol."""
        symbols = [dim.dim_param for v in runtime_inputs(case.model.graph) for dim in v.type.tensor_type.shape.dim]
        shapes = [output.shape for output in shrunk.observer(case)[0]]
        return "Reshape" in case.operators and any(symbols) and any(s[1:] and s[0] == s[1] + 2 for s in shapes)

    reduction = shrunk(case_of(graph, x=ramp(5, 8)), fails)
    assert len(operators(reduction.best)) <= 10
    assert {"Shape", "Reshape"} <= reduction.best.operators
    assert reduction.free


def test_channels_and_ranks_shrink_together(shrunk):
    graph = """g (float[1,48,20,20] x) => (float[1,6,16,400] y) <int64[4] shape = {1, 6, 16, 400}> {
        a = Conv <group = 48, pads = [1, 1, 1, 1]> (x, v)  b = Conv(a, w)  y = Reshape(b, shape) }"""
    case = case_of(graph, 18, {"v": ramp(48, 1, 3, 3), "w": ramp(96, 48, 1, 1)}, x=ramp(1, 48, 20, 20))
    best = shrunk(case, lambda case: operators(case) == ["Conv", "Conv", "Reshape"]).best
    assert sum(array.size for arrays in values_of(best).values() for array in arrays) < 200


LOOP = """g (float[4] x, bool flag) => (float[4] y, float[4] z) <int64 n = {3}> {
    y, z = Loop(n, , x, x) <body = step (int64 i, bool c, float[4] u, float[4] v) => (bool d, float[4] p, float[4] q) {
        d = Identity(c)  a = Tanh(u)  q = Mul(v, a)
        p = If(flag) <then_branch = one () => (float[4] r) { b = Neg(a)  e = Erf(b)  r = Exp(e) },
                      else_branch = two () => (float[4] s) { s = Relu(a) }> }> }"""


def test_bodies_are_hoisted_unless_the_failure_needs_them(shrunk):
    case = case_of(LOOP, x=ramp(4), flag=np.array(True))
    assert operators(shrunk(case, lambda case: "Erf" in case.operators).best) == ["Erf"]

    def in_a_loop(case):
        loops = [node for node in case.model.graph.node if node.op_type == "Loop"]
        return any(inner.op_type == "Mul" for node in loops for inner in subgraphs_of(node)[0].node)

    best = shrunk(case, in_a_loop).best
    assert operators(best) == ["Loop", "Identity", "Mul"]
    assert len(best.model.graph.output) == 1


def test_a_length_does_not_become_0(shrunk):
    graph = "g (float[4,2] x, int64[2] lengths) => (float[4,2] y) { y = ReverseSequence(x, lengths) }"
    case = case_of(graph, x=ramp(4, 2), lengths=np.array([4, 3]))
    reduction = shrunk(case, lambda each: "ReverseSequence" in each.operators and each.inputs[0]["x0"].shape == (4, 2))
    lengths = scrub(reduction, bool, bool).case.inputs[0]["x1"]
    assert lengths.min() > 0 and lengths.tolist() != [4, 3]


@pytest.mark.parametrize(
    ("costs", "stop"), [(Costs(1, 0.01), 154), (Costs(14, 5), 93), (Costs(100, 1), 154), (Costs(100, 60), 73)]
)
def test_a_slow_importer_leaves_more_of_the_budget_for_finishing(costs, stop):
    now = 0
    budget = TimeBudget(180, lambda: now)
    while not budget.must_stop_shrinking(costs):
        now += 1
    assert now == stop


def test_only_an_earlier_reduction_is_replaced(reduce):
    case = case_of("g (float[2] x) => (float[2] y) { y = Erf(x) }", x=ramp(2))
    assert reduce(case, "NoErf").status == 0
    files = {path: path.read_bytes() for path in reduce.out.rglob("*") if path.is_file()}
    require_room(reduce.out, ())
    theirs = {
        "model.onnx": case.data,
        "report.md": b"# Notes\n" + files[reduce.out / "report.md"],
        "reproduce.py": b"pass",
        "c7.bin": b"1",
    }
    for name, content in (theirs | {"test_data_set_0/input_9.pb": b""}).items():
        (path := reduce.out / name).write_bytes(content)
        with pytest.raises(SuiteError, match="in the way"):
            require_room(reduce.out, ())
        path.write_bytes(files[path]) if path in files else path.unlink()


def test_what_was_computed_from_a_weight_is_no_small_constant(shrunk):
    graph = "g (float[1] x) => (float[1] y) { peak = ReduceMax(w)  y = Add(x, peak) }"
    case = case_of(graph, 18, {"w": np.full(40, WEIGHT, np.float32)}, x=ramp(1))
    reduction = shrunk(case, lambda case: "Add" in case.operators and struct.pack("<f", WEIGHT) in case.data)
    scrubbed = scrub(reduction, bool, bool)
    assert [arrays[0].tolist() for arrays in scrubbed.private.values()] == [[WEIGHT]]
    assert not scrubbed.constants


def test_a_slow_start_is_repeated_only_if_there_is_time_left_for_it():
    now = 0
    budget = TimeBudget(180, lambda: now)
    assert budget.affords_restart(Costs(100, 1))
    now = 150
    assert budget.affords_restart(Costs(14, 1)) and not budget.affords_restart(Costs(100, 1))


@pytest.mark.parametrize("nodes", ["a = Tanh(x) b = Neg(a) y = Erf(b)", "a = Erf(x) b = Neg(a) y = Tanh(b)"])
def test_a_reduction_does_not_slide_to_another_abort(cli, nodes):
    onnx.save(model(f"g (float[2] x) => (float[2] y) {{ {nodes} }}", 18), cli.folder / "m.onnx")
    assert cli("reduce", "m.onnx", f"--importer={FAULTY}:AbortsTwice", "--out=small").status == 0
    assert operators(read_case(cli.folder / "small", "small")) == ["Erf"]
    assert "math.rs:21" in (cli.folder / "small/report.md").read_text(encoding="utf-8")


@pytest.mark.environment
@pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux host")
def test_each_of_tracts_aborts_is_taken_for_itself_and_for_no_other():
    ids = ["Conv/11/f32-static-emptybatch-unnamedbias", "MatMul/13/i64-static-allconst-past53"]
    ids += ["Scan/16/f32-static-no_state-rank0"]
    cases = [entry.build() for chosen in select(Selection("pr", ids)) for entry in chosen.entries]
    with closing(Oracles(Limits())) as oracles:
        judge = ModelJudge(environments.resolve("linux", None), "tract", "tract", Inspector(oracles), Limits())
        with closing(judge):
            predicates = [FailurePredicate([judge], case) for case in cases]
            results = [predicate.results[0] for predicate in predicates]
            assert len({(r.state, r.facts.death) for r in results}) == 1 and len({r.site for r in results}) == len(ids)
            for predicate, own in zip(predicates, cases, strict=True):
                assert [case for case in cases if predicate.fails(case)] == [own]


def test_an_out_that_cannot_be_written_is_refused_before_the_reduction(cli):
    onnx.save(model("g (float[2] x) => (float[2] y) { y = Erf(x) }", 18), cli.folder / "m.onnx")
    finished = cli("reduce", "m.onnx", f"--importer={FAULTY}:NoErf", "--out=m.onnx/below/small")
    assert (finished.status, "cannot write to" in finished.err, finished.out) == (2, True, "")


@pytest.mark.parametrize(
    "path",
    [
        "/srv/SECRET/build/x.so",
        "/home/Jo SECRET/my SECRET/x.bin",
        r"C:\Users\Jo SECRET\SECRET.cfg",
        r"\\SECRET\share\x",
        "~/SECRET",
        "../SECRET/x",
        "SECRET/models/x.onnx",
        "file:///SECRET/x",
    ],
)
def test_no_path_is_left_in_a_plug_ins_message(path):
    for message in (f"cannot open '{path}': bad Erf", f"bad Erf, see {path}", f"--config={path}: bad Erf"):
        assert "SECRET" not in (cleaned := without_paths(message, False)) and "bad Erf" in cleaned
    assert without_paths("the input/output ratio 1/2 is odd", False) == "the input/output ratio 1/2 is odd"


def test_a_plug_ins_path_does_not_reach_the_report(cli):
    onnx.save(model("g (float[2] x) => (float[2] y) { y = Erf(x) }", 18), cli.folder / "m.onnx")
    assert cli("reduce", "m.onnx", f"--importer={FAULTY}:NamesItsFolders", "--out=small").status == 0
    report = (cli.folder / "small/report.md").read_text(encoding="utf-8")
    assert "bad Erf in <path>" in report and not any(word in report for word in ("földer", "SECRET", str(SUPPORT)))

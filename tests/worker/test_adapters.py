"""The built-in adapters call the real importers as their users do, and report what those say."""

import sys
from dataclasses import replace
from textwrap import dedent

import numpy as np
import pytest

from conformance.authoring.models import model
from conformance.core.case import Case, OnDisk
from conformance.core.description import Limits
from conformance.environments import resolve
from conformance.failures.verdicts import Stage
from conformance.supervision.supervisor import Supervisor
from conformance.worker.adapter import Adapter

PLAIN = dedent("""\
    Unknown activation function 'Relu'.
    Unknown scatter reduction: mean
    Unknown reduction "mean"
    SplitToSequence: 'split' input must be a constant
    y_scale must be a const
    Need splits to be a constant and explicit (constant integers)
    First dimension of input data must be static
    The axes tensor's shape needs to be known(static).
    scalar 'split' input requires static dimension on the split axis
    Node  cannot handle ShapeExpr inputs.""").splitlines()
BUGS = dedent("""\
    TypeError: unsupported operand type(s) for +: 'int' and 'NoneType'
    Input X must be 4D (N, C, H, W).
    Invalid coordinate_transformation_mode: 'tf_half_pixel_for_nn'.
    GatherND requires the input indices to have int64 dtype.
    Impossible to unify Sym(unknown_1_0) with Sym(unknown_1_1).
    (expected: 'packed_B.size() > static_cast<size_t>(0)'), where it must be greater than 'static_cast<size_t>(0)'
    Expect value to be constant int""").splitlines()


@pytest.mark.parametrize("message", PLAIN + BUGS)
def test_a_plainly_stated_limit_is_unsupported_and_a_misjudged_model_is_not(message):
    assert Adapter().is_unsupported(RuntimeError(), message) == (message in PLAIN)


def environment(test):
    return pytest.mark.environment(pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux host")(test))


@pytest.fixture(scope="module")
def worker():
    started = {}

    def get(importer, env="linux"):
        if (importer, env) not in started:
            started[importer, env] = Supervisor(resolve(env, None), importer, Limits())
        return started[importer, env]

    yield get
    for each in started.values():
        each.close()


def case(graph, *feeds, opset=18):
    inputs = tuple({name: np.ones(shape, "f4") for name, shape in feed.items()} for feed in feeds or [{"x": (2, 3)}])
    return Case("case", model(f"g {graph}", opset), inputs)


@environment
def test_tract_gets_a_symbol_for_each_dim_that_it_cannot_infer(worker):
    graph = "(float[?,?] x, float[?,?] w) => (float[?,?] y) { y = Gemm(x, w) }"
    outcome = worker("tract").execute(case(graph, {"x": (2, 3), "w": (3, 4)}, {"x": (5, 6), "w": (6, 7)}))
    assert [outputs[0].shape for outputs in outcome.outputs] == [(2, 4), (5, 7)], outcome.message
    assert "symbol" in worker("tract").about["settings"]["input facts"]


@environment
def test_tract_states_that_it_needs_a_constant(worker):
    graph = "(float[2,3] x, int64[1] axes) => (float[?,?] y) { y = ReduceSum(x, axes) }"
    outcome = worker("tract").execute(case(graph), until=Stage.COMPILE)
    assert (outcome.status, outcome.message.splitlines()[-1]) == ("unsupported", "expected axes as a constant")


@environment
@pytest.mark.parametrize("importer", ["openvino", "opencv", "onnxruntime"])
def test_a_model_is_loaded_by_its_path(tmp_path, importer):
    (tmp_path / "spy.py").write_text(
        dedent(f"""
        from conformance_worker import adapters

        class Spy(adapters.BUILT_IN["{importer}"].adapter):
            def load(self, model):
                model.path()
                model.data = b"not the model"
                return super().load(model)
        """)
    )
    spy = Supervisor(resolve("linux", None), f"{tmp_path / 'spy.py'}:Spy", Limits())
    outcome = spy.execute(case("(float[2,3] x) => (float[2,3] y) { y = Relu(x) }"))
    spy.close()
    assert outcome.status == "ran", outcome.message


@environment
@pytest.mark.parametrize("env", ["linux", pytest.param("windows", marks=pytest.mark.wine)])
def test_opencv_keeps_the_reason_that_it_only_logs(worker, env):
    graph = "(float[1,4,2,2] x) => (float[1,4,2,2] y) { y = LRN<size=2>(x) }"
    outcome, again = (worker("opencv", env).execute(case(graph, {"x": (1, 4, 2, 2)})) for _ in range(2))
    assert outcome.status == "unsupported" and "supports only positive odd values" in outcome.message
    assert outcome.anchor == "modules/dnn/src/layers/lrn_layer.cpp:LRNLayerImpl"
    assert (again.message, again.trace) == (outcome.message, outcome.trace) and "cannot be loaded" in outcome.trace


@environment
@pytest.mark.wine
def test_opencv_on_windows_reads_a_model_in_a_folder_that_is_not_ascii(worker, tmp_path):
    (folder := tmp_path / "José 日本").mkdir()
    relu = replace(case("(float[2,3] x) => (float[2,3] y) { y = Relu(x) }"), on_disk=OnDisk(folder, ""))
    assert worker("opencv", "windows").execute(relu).status == "ran"


@environment
@pytest.mark.parametrize("env", ["linux", pytest.param("windows", marks=pytest.mark.wine)])
def test_a_panic_of_tract_has_its_site(worker, env):
    outcome = worker("tract", env).execute(case("(float[2,3] x) => (int64[2,3] y) { y = ArgMax<axis=2>(x) }"))
    assert (outcome.status, outcome.anchor) == ("crash", "hir/src/ops/nn/reduce.rs")
    assert "Illegal combination of values" in outcome.trace


@environment
@pytest.mark.parametrize(
    ("importer", "node", "anchor"),
    [
        ("tvm", "Hardmax<axis=2>(x)", "tvm/relax/frontend/onnx/onnx_frontend.py:_normalize_constant_axes:raise Value"),
        ("tvm", "Add(x, t)", "src/relax/op/op_common.cc:InferBinaryBroadcastShape"),
        ("reference", "Add(x, t)", "onnx/reference/ops/_op.py:OpRunBinaryNumpy._run:"),
        ("openvino", "Add(x, t)", "src/core/shape_inference/include/eltwise_shape_inference.hpp"),
        ("onnxruntime", "LRN<size=2>(x)", "onnxruntime/core/providers/cpu/nn/lrn.h:LRN"),
        ("onnxruntime", "Add(x, t)", ""),
        ("tract", "Add(x, t)", ""),
    ],
)
def test_a_refusal_has_its_site_or_none(worker, importer, node, anchor):
    outcome = worker(importer).execute(case(f"(float[2,3] x) => (float[2,3] y) {{ t = Transpose(x) y = {node} }}"))
    assert outcome.status == "refused" and outcome.anchor.startswith(anchor), outcome
    assert outcome.site.partition(":")[0] == anchor.partition(":")[0]
    assert outcome.trace.startswith("Traceback") and "site-packages" not in outcome.trace


@environment
def test_an_allocation_that_no_memory_could_satisfy_is_a_refusal(worker):
    graph = "() => (float[?,?] y) <int64[2] shape = {2, -1}> { y = ConstantOfShape(shape) }"
    outcome = worker("tvm").execute(case(graph, {}))
    assert (outcome.status, outcome.message) == ("refused", "InternalError: std::bad_alloc")

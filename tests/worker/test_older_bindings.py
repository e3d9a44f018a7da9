"""Older releases have other Python bindings. What a binding cannot pass must never look like a wrong answer."""

import sys

import ml_dtypes
import numpy as np
import pytest

from conformance.authoring.models import model
from conformance.core.case import Case
from conformance.core.description import Limits
from conformance.environments import resolve
from conformance.supervision.supervisor import Supervisor

pytestmark = [pytest.mark.environment, pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux host")]
NAMES = {"float32": "float", "float8_e5m2": "float8e5m2"}


@pytest.fixture(scope="module")
def execute():
    """Runs one node from x to y, and returns the outcome."""
    workers = {}

    def declared(array):
        return NAMES.get(array.dtype.name, array.dtype.name) + (str(list(array.shape)) if array.ndim else "")

    def run(importer, node, x, y, opset=21, env="previous-linux"):
        if (env, importer) not in workers:
            workers[env, importer] = Supervisor(resolve(env, None), importer, Limits())
        graph = f"g ({declared(x)} x) => ({declared(y)} y) {{ y = {node}(x) }}"
        return workers[env, importer].execute(Case("case", model(graph, opset), ({"x": x},)))

    yield run
    for worker in workers.values():
        worker.close()


def values(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape, dtype=int)).reshape(shape) % 7 - 3).astype(dtype)


@pytest.mark.parametrize(
    ("importer", "node", "x", "y"),
    [
        ("opencv", "Abs", values(2, 3, 4), abs(values(2, 3, 4))),
        ("opencv", "Abs", values(3, 1), abs(values(3, 1))),
        ("tract", "Cast<to=1>", values(2, 3, dtype=np.int8), values(2, 3)),
        *(
            (importer, node, *pair)
            for importer in ("reference", "onnxruntime")
            for dtype, code in ((ml_dtypes.bfloat16, 16), (ml_dtypes.float8_e5m2, 19))
            for node, pair in (
                ("Cast<to=1>", (values(7, dtype=dtype), values(7))),
                (f"Cast<to={code}>", (values(7), values(7, dtype=dtype))),
            )
        ),
        ("reference", "Cast<to=1>", values(7, dtype=ml_dtypes.int4), values(7)),
        ("reference", "Cast<to=22>", values(7), values(7, dtype=ml_dtypes.int4)),
        ("reference", "Identity", values(dtype=ml_dtypes.int4), values(dtype=ml_dtypes.int4)),
        ("reference", "Identity", values(dtype=ml_dtypes.bfloat16), values(dtype=ml_dtypes.bfloat16)),
    ],
)
def test_what_the_binding_can_pass_arrives_unchanged(execute, importer, node, x, y):
    outcome = execute(importer, node, np.asarray(x), np.asarray(y))
    assert outcome.status == "ran", outcome.message
    (result,) = outcome.outputs[0]
    assert (result.dtype, result.shape, result.tolist()) == (y.dtype, y.shape, y.tolist())


@pytest.mark.parametrize(
    ("importer", "node", "x", "y", "limit"),
    [
        ("opencv", "Abs", values(3), values(3), "fewer than two dims"),
        ("opencv", "ReduceSum<keepdims=0>", values(2, 3), values(), "fewer than two dims"),
        ("opencv", "Cast<to=1>", values(2, 3, dtype=np.int64), values(2, 3), "int64"),
        ("opencv", "ArgMax", values(2, 3), values(1, 3, dtype=np.int64), "int64"),
        ("tract", "Abs", values(), values(), "a scalar"),
        ("tract", "Abs", values(3, dtype=np.int32), values(3, dtype=np.int32), "anything but float32"),
    ],
)
def test_what_it_cannot_pass_is_its_limit(execute, importer, node, x, y, limit):
    outcome = execute(importer, node, np.asarray(x), np.asarray(y))
    assert outcome.status == "unsupported"
    assert "a limit of the Python binding" in outcome.message and limit in outcome.message


@pytest.mark.parametrize(("opset", "status"), [(13, "ran"), (14, "unsupported"), (18, "unsupported")])
def test_a_newer_opset_or_ir_version_is_unsupported(execute, opset, status):
    assert execute("onnxruntime", "Relu", values(3), values(3), opset, "onnx1.8-linux").status == status


def test_the_checker_of_onnx_1_8_infers_and_refuses(execute):
    assert execute("checker", "Transpose", values(2, 3), values(3, 2), 13, "onnx1.8-linux").outputs[0][0].dims == [3, 2]
    assert execute("checker", "Transpose", values(2, 3), values(2, 3), 13, "onnx1.8-linux").status == "refused"

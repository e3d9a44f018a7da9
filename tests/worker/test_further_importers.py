"""Relay, MNN and IREE. Their environments take 1.1 GB, so these tests run only with `-m large`."""

import sys
from contextlib import closing

import numpy as np
import pytest

from conformance import environments
from conformance.authoring.models import model
from conformance.core.case import Case
from conformance.core.description import Limits
from conformance.judging.evidence import stated_only
from conformance.judging.session import ImporterSession

pytestmark = [
    pytest.mark.large,
    pytest.mark.environment,
    pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux host"),
]
HOMES = {"tvm-relay": "relay-linux", "mnn": "extra-linux", "iree": "extra-linux"}
X = np.arange(12, dtype=np.float32).reshape(1, 3, 2, 2) - 4
N = np.array([3, -1], np.int64)


def case(graph, inputs, outputs, constants=None):
    return Case("case", model(graph, 17, constants), (inputs,), (outputs,))


CASES = {
    "order": case(
        "g (float[1,3,2,2] z, float[1,3,2,2] a) => (float[1,3,2,2] y, float[1,3,2,2] b) { b = Neg(a) y = Sub(z, a) }",
        {"z": X, "a": 2 * X},
        [-X, -2 * X],
    ),
    "layout": case(
        "g (float[1,3,2,2] x) => (float[1,3,2,2] y) { y = Conv(x, w) }",
        {"x": X},
        [X[:, ::-1]],
        {"w": np.eye(3, dtype=np.float32)[::-1].reshape(3, 3, 1, 1)},
    ),
    "integers": case(
        "g (int64[2] a, int64[2] b) => (int64[2] y, bool[2] z) { y = Add(a, b) z = Less(a, b) }",
        {"a": N, "b": -N},
        [N - N, N < -N],
    ),
    "bool": case("g (bool[2] a) => (bool[2] y) { y = Not(a) }", {"a": N > 0}, [N <= 0]),
    "scalar": case("g (float a) => (float y) { y = Neg(a) }", {"a": np.array(2, "f4")}, [np.array(-2, "f4")]),
    "signed": case("g (int8[2] a) => (int8[2] y) { y = Identity(a) }", {"a": N.astype("i1")}, [N.astype("i1")]),
    "bytes": case("g (uint8[2] a) => (uint8[2] y) { y = Identity(a) }", {"a": N.astype("u1")}, [N.astype("u1")]),
    "unused": case("g (int64[2] n, float[1,3,2,2] x) => (float[1,3,2,2] y) { y = Neg(x) }", {"n": N, "x": X}, [-X]),
}


@pytest.fixture(scope="module", params=HOMES)
def session(request):
    name = request.param
    with closing(ImporterSession(environments.resolve(HOMES[name], None), name, name, Limits())) as started:
        yield started


@pytest.mark.parametrize("name", CASES)
def test_values_pass_in_and_out_unchanged(session, name):
    result = session.judge(CASES[name], stated_only(CASES[name]))
    assert (result.verdict, result.message) == ("pass", "")


def test_relays_tuple_is_read_as_an_optional():
    wrap = case("g (float[1,3,2,2] x) => (optional(float[1,3,2,2]) y) { y = Optional(x) }", {"x": X}, [X])
    with closing(ImporterSession(environments.resolve("relay-linux", None), "relay", "tvm-relay", Limits())) as relay:
        assert relay.judge(wrap, stated_only(wrap)).verdict == "pass"


def test_an_operator_that_it_lacks_is_unsupported_and_named(session):
    lacking = case("g (float[1,3,2,2] x) => (float[1,3] y) { y = Nonesuch(x) }", {"x": X}, [X[..., 0, 0]])
    lacking.model.graph.node[0].domain = "elsewhere"
    lacking.model.opset_import.add(domain="elsewhere", version=1)
    result = session.judge(lacking, stated_only(lacking))
    assert (result.verdict, "Nonesuch" in result.message) == ("unsupported", True), result.message


@pytest.mark.parametrize(
    ("name", "state", "said"),
    [
        ("concat/concat-dims-symbolic", "accepts-invalid at run", "[1, 14, 8, 6]"),
        ("conv-transpose/add_after-full_size-symbolic_weights-static", "error at import", "Incompatible broadcast"),
        ("loop-sequence/empty-trips30-concatenated-runtime_count", "error at import", "TupleType"),
    ],
)
def test_your_own_relay_build_shows_the_reported_problems_and_is_named_as_a_fork(cli, name, state, said):
    python = environments.resolve("relay-linux", None).command[0]
    finished = cli("run", "-n1", "--python", python, "--importer=tvm-relay", f"--case=regressions/{name}", "--out=out")
    row = cli.results("out")[f"regressions/{name}", "tvm-relay"]
    assert (f"{row['verdict']} at {row['stage']}", said in row["message"]) == (state, True), row["message"]
    assert "a vendor's fork of TVM 0.16" in finished.out

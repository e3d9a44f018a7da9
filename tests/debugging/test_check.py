"""Judging a user's model, finding the node at fault and curing it, against real importers and planted faults."""

import json

import numpy as np
import onnx
import pytest
from buried import bury
from clinic import FAULTY, small
from paths import SUPPORT

from conformance.authoring.draw import Draw
from conformance.authoring.models import model
from conformance.core.case import Case
from conformance.core.description import Limits, Selection
from conformance.core.graph.types import dims_of
from conformance.corpus.folders import write_case
from conformance.corpus.selection import select
from conformance.debugging.check.cures import Edit
from conformance.debugging.model import draws
from conformance.debugging.model.loading import load
from conformance.judging.model_judge import limits_for


def buried(proto, **feed):
    return bury(Case("m", proto, (feed or {"x": Draw("x").array([2, 3])},), stored=True))


def deep(odd_one):
    """Forty residual layers, and outputs far below 1."""
    draw, lines, weights = Draw("deep"), ["h0 = Identity(x)"], {"tiny": np.float32(0.01)}
    for n in range(40):
        weights[f"w{n}"] = draw.array([96, 96], "f32", -0.1, 0.1)
        curve = odd_one if n == 20 else "Tanh"
        lines += [f"m{n} = MatMul(h{n}, w{n})", f"a{n} = {curve}(m{n})", f"h{n + 1} = Add(h{n}, a{n})"]
    return small("\n".join([*lines, "y = Mul(h40, tiny)"]), 17, weights, "[N,96]")


@pytest.mark.parametrize("importer", ["onnxruntime", "reference", FAULTY])
def test_a_deep_model_passes_where_it_is_right(clinic, importer):
    result = clinic(deep("Tanh"), importer).result
    assert (result.verdict, result.evidence) == ("pass", "onnxruntime+reference") and "within" in result.message


def test_one_layer_that_is_off_by_a_fifth_of_a_percent_shows_and_is_found(clinic):
    found = clinic(deep("Softsign"))
    assert (found.result.verdict, found.fault.node.output, found.fault.alone) == ("wrong-value", ["a20"], True)
    assert "m20: float32[2, 96] (inferred as [N, 96])" in clinic.printed


def test_a_fault_that_exposing_values_hides_is_found(clinic):
    found = clinic(buried(small("s = Sin(x) \n y = Abs(s)")))
    assert (found.result.verdict, found.fault.node.name, found.fault.alone) == ("wrong-value", "own1", False)
    assert [node.name for node in found.fault.group] == ["own0", "own1"] and found.fault.confirmed
    assert (
        "in a group of 2, and the nodes before the last pass.\n        Sin 'own0'\n        Abs 'own1'" in clinic.printed
    )


def test_a_wrong_value_that_does_not_reach_the_outputs_is_not_blamed(clinic):
    found = clinic(small("a = Softsign(x) \n b = Sign(a) \n y = Softsign(b)"))
    assert (found.fault.node.output, found.fault.confirmed) == (["y"], True)


def test_an_error_that_names_nothing_is_found(clinic):
    found = clinic(buried(small("y = Erf(x)")))
    assert (found.result.state, found.fault.node.name, found.missing) == ("error at import", "own0", [])


def test_a_real_optimizer_bug_is_found_and_cured(clinic):
    one = np.float32(1)
    proto = small("c = Cast<to=1>(x) \n r = Div(one, two) \n y = Mul(c, r)", 17, {"one": one, "two": one})
    found = clinic(buried(proto), "onnxruntime")
    assert found.result.verdict != "pass", "if the pinned onnxruntime has mended this fusion, use another of its bugs"
    assert (found.fault.node.name, [cure.name for cure in found.cures]) == ("own2", ["fold constants"])


def test_the_search_goes_into_branches_and_functions(clinic):
    function = '<domain: "f", opset_import: ["" : 17]> F (a) => (c) { b = Softsign(a) \n c = Neg(b) }'
    branches = "then_branch = t () => (p) { p = f.F(x) }, else_branch = e () => (q) { q = Relu(x) }"
    found = clinic(small(f"y = If(yes) <{branches}>", 17, {"yes": np.True_}, functions=[function]))
    assert [node.op_type for node in [*found.fault.inside, found.fault.node]] == ["If", "F", "Softsign"]


LOOPS = {
    "Loop": """y = Loop(three, go, zeros) <body = b (int64 i, bool c, float[2,3] v) => (bool d, float[2,3] w) {
        d = Identity(c)  s = Softsign(v)  w = Add(s, x) }>""",
    "Scan": """z, y = Scan(row, x) <num_scan_inputs = 1, body = b (float[3] v, float[3] r) => (float[3] w, float[3] o) {
        s = Softsign(v)  w = Add(s, r)  o = Neg(w) }>""",
}


@pytest.mark.parametrize("operator", LOOPS)
def test_the_search_goes_into_a_loop_whose_first_turn_is_right(clinic, operator):
    constants = {"three": np.int64(3), "go": np.True_, "zeros": np.zeros((2, 3), "f"), "row": np.zeros(3, "f")}
    found = clinic(small(LOOPS[operator], 17, constants))
    assert [node.op_type for node in [*found.fault.inside, found.fault.node]] == [operator, "Softsign"]
    assert found.fault.alone


def test_a_node_is_not_confirmed_while_those_before_it_fail_otherwise(clinic):
    found = clinic(small("a = Sin(x) \n y = Abs(a)"), f"{SUPPORT / 'rewriting_adapters.py'}:HidesSin")
    assert (found.fault.node.op_type, found.fault.confirmed) == ("Abs", False)
    assert "Not confirmed" in clinic.printed and "Confirmed" not in clinic.printed


def test_all_unsupported_operators_are_listed(clinic):
    found = clinic(small("a = Cosh(x) \n b = Relu(a) \n c = Sinh(b) \n y = Cosh(c)"))
    assert [(each.nodes[0].op_type, len(each.nodes)) for each in found.missing] == [("Cosh", 2), ("Sinh", 1)]
    assert found.fault.node.output == ["a"]


def test_rounding_before_a_step_is_not_blamed(clinic):
    proto = small("r = Sqrt(x) \n y = Floor(r)")
    found = clinic(Case("m", proto, ({"x": np.full((2, 3), 9, "f")},), stored=True))
    assert found.result.verdict == "unscored" and "Floor turns a rounding difference" in found.result.message


def test_an_ill_conditioned_model_is_not_blamed(clinic):
    proto = small("r = Sqrt(x) \n m = Mul(r, k) \n y = Sin(m)", 17, {"k": np.float32(1e5)})
    found = clinic(Case("m", proto, ({"x": Draw("x").array([2, 3], "f32", 1.1, 3)},), stored=True))
    assert found.result.verdict == "unscored" and "ill-conditioned" in found.result.message


def test_an_old_operator_version_that_the_reference_gets_wrong_is_no_dispute(clinic):
    proto = small("y = Softmax<axis=1>(x)", 11, shape="[2,3,4]")
    assert clinic(proto, "onnxruntime").result.verdict == "pass"


RANDOM = {
    "RandomNormal": "r = RandomNormal<shape=[1,3]>() \n y = Add(x, r)",
    "RandomUniform": "r = RandomUniform<shape=[3], low=5.0, high=6.0>() \n y = Add(x, r)",
    "RandomNormalLike": "y = RandomNormalLike(x)",
    "Bernoulli": "p = Sigmoid(x) \n y = Bernoulli(p)",
    "Multinomial": "m = Multinomial<sample_size=3>(x) \n y = Cast<to=1>(m)",
}


@pytest.mark.parametrize("operator", RANDOM)
def test_random_operators_get_fixed_draws(clinic, operator):
    proto = small(RANDOM[operator], shape="[N,3]")
    case = clinic.subject(proto).case
    evidence = clinic.inspector.expect(case)
    assert not draws.random_nodes(case.model) and evidence.sources == ["onnxruntime", "reference"]
    assert len(np.unique(evidence.expected[0][0])) > 1


def test_fixed_draws_do_not_hide_an_unsupported_random_operator(clinic):
    found = clinic(small("y = RandomUniformLike(x)"))
    assert (found.result.verdict, found.fault.node.op_type) == ("unsupported", "RandomUniformLike")
    assert "replaced by fixed draws: 1 RandomUniformLike" in clinic.printed and "the verdict is pass" in clinic.printed


def test_sizes_grow_until_the_model_runs_and_fit_its_declared_outputs(clinic):
    proto = model(
        "g (float[N,1,H,W] x) => (float[1,1,A,B] y) { y = Conv(x, w) }", 17, {"w": np.ones((1, 1, 32, 32), "f")}
    )
    assert clinic.subject(proto).case.inputs[0]["x"].shape == (1, 1, 64, 96)


def test_rejected_inputs_blame_nobody(clinic):
    proto = model("g (float[N] x) => (float[13,3] y) { y = Reshape(x, s) }", 17, {"s": np.array([13, 3])})
    assert "reject the invented inputs" in clinic.subject(proto).problem


def test_limits_grow_with_the_model():
    few, many = (limits_for(Case("m", proto, ())) for proto in (small("y = Relu(x)"), deep("Tanh")))
    assert Limits().seconds <= few.seconds < many.seconds and Limits().memory <= few.memory <= many.memory


def test_an_invalid_model_gets_its_node_and_rule(cli):
    onnx.save(small("t = Transpose(x) \n y = Concat<axis=0>(x, t)"), cli.folder / "m.onnx")
    done = cli("check", "m.onnx", "--importer", "onnxruntime", "--out", "out")
    assert done.status == 2 and done.err.count("\n") == 1
    assert "invalid: at the Concat node that gives 'y': Can't merge shape info" in done.err
    assert [row["verdict"] for row in cli.results("out").values()] == ["unscored"]


def test_external_data_is_cured_into_new_files_and_nothing_private_is_cached(make_cli, tmp_path):
    cli = make_cli()
    cli.variables["ONNX_CONFORMANCE_CACHE"] = str(tmp_path)
    constants = {"w": Draw("w").array([64, 80])}
    proto = model("g (float[N,64] x) => (float[N,80] y) { m = MatMul(x, w) \n y = Erf(m) }", 17, constants)
    (cli.folder / "in").mkdir()
    onnx.save(proto, cli.folder / "in/m.onnx", save_as_external_data=True, location="w.bin", size_threshold=1024)
    before = {path: path.read_bytes() for path in (cli.folder / "in").iterdir()}
    refused = cli("check", "in/m.onnx", "--fix", "in/w.bin")
    assert refused.status == 2 and "would overwrite" in refused.err

    importer = FAULTY.replace(":Faulty", ":NoSymbolicErf")
    done = cli("check", "in/m.onnx", f"--importer={importer}", "--importer=checker", "--fix", "cured/m.onnx")
    assert done.status == 1 and "Cure: pin the shapes" in done.out and "error at import -> pass" in done.out
    cured = onnx.load(cli.folder / "cured/m.onnx").graph
    assert dims_of(cured.input[0].type) == [2, 64]
    assert np.array_equal(onnx.numpy_helper.to_array(cured.initializer[0]), constants["w"])
    run = "reports/checks/m/local"
    assert {key[1]: row["verdict"] for key, row in cli.results(run).items()} == {
        "NoSymbolicErf": "error",
        "checker": "pass",
    }
    assert cli.about(run)["complete"] and cli.about(run)["check"]["NoSymbolicErf"]["cures"] == ["pin the shapes"]
    assert cli("diff", run, run).status == 0
    assert {path: path.read_bytes() for path in (cli.folder / "in").iterdir()} == before
    assert not [path for path in tmp_path.rglob("*") if "oracles" in path.parts]


def test_a_cure_gets_no_credit_for_what_moving_small_tensors_does(clinic, tmp_path):
    proto = small("y = Reshape(x, s)", 17, {"s": np.array([2, 3])})
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    (tmp_path / "scratch").mkdir()
    found = clinic(load(tmp_path / "m.onnx", tmp_path / "scratch")[0], "checker")
    assert (found.result.state, [cure.name for cure in found.cures]) == ("error at import", [Edit.EMBED_TENSORS.value])


def test_a_profile_is_predicted_and_fixed_without_entering_the_results(cli):
    chosen = select(Selection(case=["regressions/*reshape*static*"]))
    case = next(entry for each in chosen for entry in each.entries).build()
    write_case(cli.folder / "case", case, (), {})
    done = cli("check", "case", "--importer=onnxruntime", "--profile=tidl-9.1", "--fix=f.onnx", "--out=out")
    assert done.status == 0 and "predicted" in done.out.lower() and "Wrote f.onnx" in done.out
    assert "tidl" not in json.dumps([cli.about("out")["check"], list(cli.results("out").values())])
    assert {"Shape", "Gather"}.isdisjoint(node.op_type for node in onnx.load(cli.folder / "f.onnx").graph.node)


@pytest.mark.environment
def test_several_environments(cli):
    onnx.save(small("y = Relu(x)", 11), cli.folder / "m.onnx")
    done = cli("check", "m.onnx", "--importer=onnxruntime", "--env=linux", "--env=previous-linux", "--out=out")
    assert done.status == 0, done.err
    assert [cli.about(f"out/{env}")["env"] for env in ("linux", "previous-linux")] == ["linux", "previous-linux"]

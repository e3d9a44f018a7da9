"""The bundled cases."""

import os
import subprocess
import sys

import onnx
import pytest
from paths import ROOT

from conformance.authoring.operators.schemas import in_force
from conformance.core.description import RunDescription, Selection
from conformance.corpus.selection import select
from conformance.environments import definition
from conformance.judging.evidence import Evidence
from conformance.report.coverage import Coverage
from conformance.results import baseline_file, places
from conformance.results.expectations import fingerprint

PRINT_DIGESTS = """
from conformance.corpus.selection import Selection
from conformance.corpus.selection import select
print(*(f"{e.id} {e.build().digest}" for chosen in select(Selection()) for e in chosen.entries), sep="\\n")
"""
PRINT_PR_IDS = """
import sys
from conformance.corpus.selection import families_of
print(*(entry.id for name in sys.argv[1:] for entry in families_of(None)[name].entries("pr")))
"""


def ids(**selection):
    return [entry.id for chosen in select(Selection(**selection)) for entry in chosen.entries]


@pytest.fixture(scope="module")
def quick():
    return {entry.id: entry.build() for chosen in select(Selection()) for entry in chosen.entries}


def test_the_quick_tier_touches_every_operator(quick):
    found = Coverage()
    for case in quick.values():
        found.add(case.id, case, Evidence(["statement"]))
    assert {name for name, _ in found.valid} == in_force().keys()


@pytest.mark.parametrize("env", sorted(set(definition.names()) - {"macos", "upstream-linux"}))
def test_the_baselines_cover_the_quick_tier_with_the_digests_of_this_host(quick, env):
    about = RunDescription(env, emulated=env.endswith("windows"))
    if env == "arm64-linux":
        about = RunDescription(env, emulated=True, machine="ARM64", qemu="neoverse-n1")
    covered = baseline_file.read(ROOT / places.baseline_path(about), about).expected
    assert (
        covered.keys()
        == set(definition.load(env).importers) - definition.load(env).unavailable.get(about.host, {}).keys()
    )
    for cases in covered.values():
        assert [i for i, case in quick.items() if fingerprint(i, case.digest) not in cases] == []


def test_digests_depend_on_neither_the_hash_seed_nor_the_cpu(quick):
    from numpy._core._multiarray_umath import __cpu_dispatch__

    variables = {**os.environ, "PYTHONHASHSEED": "4711", "NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__)}
    command = [sys.executable, "-c", PRINT_DIGESTS]
    printed = subprocess.check_output(command, env=variables, stdin=subprocess.DEVNULL, text=True)
    assert dict(line.split() for line in printed.splitlines()) == {i: case.digest for i, case in quick.items()}


def test_full_includes_quick_and_a_whole_id_is_found_in_any_tier():
    quick, full = ids(case=["Concat/*"]), ids(tier="full", case=["Concat/*"])
    assert set(quick) < set(full)
    assert ids(case=[full[0], full[-1]]) == [full[0], full[-1]]


def test_the_pr_tier_includes_quick_and_keeps_to_its_limit(quick):
    chosen = ids(tier="pr")
    assert set(quick) < set(chosen)
    assert len(chosen) <= 10_000


def test_the_pr_tier_is_part_of_full_and_the_same_on_another_host():
    from numpy._core._multiarray_umath import __cpu_dispatch__

    globs = ["Gelu/*", "Softmax/*", "LpNormalization/*", "Squeeze/*", "models/conv_add/*", "models/if/*"]
    variables = {**os.environ, "PYTHONHASHSEED": "4711", "NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__)}
    command = [sys.executable, "-c", PRINT_PR_IDS, *(glob.removesuffix("/*") for glob in globs)]
    printed = subprocess.check_output(command, env=variables, stdin=subprocess.DEVNULL, text=True)
    assert set(printed.split()) == set(ids(tier="pr", case=globs)) < set(ids(tier="full", case=globs))


def test_op_selects_by_content():
    chosen = ids(op=["ConvTranspose"], case=["regressions/*", "Conv*"])
    assert {case_id.split("/")[0] for case_id in chosen} == {"ConvTranspose", "regressions"}
    assert all("conv-transpose" in case_id for case_id in chosen if case_id.startswith("regressions"))


def test_shards_are_even_and_add_up():
    shards = [ids(case=["regressions/*"], shard=f"{i}/3") for i in (1, 2, 3)]
    assert sorted(case_id for shard in shards for case_id in shard) == sorted(ids(case=["regressions/*"]))
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


def test_coverage_shows_what_is_missing(cli):
    finished = cli("coverage", "--case=Sin/7/*")
    assert finished.status == 0
    assert "1 of 209  live operators with a scored valid case" in finished.out
    assert "Missing Sin-22: no case" in finished.out
    assert "No scored valid case: Abs, Acos" in finished.out


def test_chance_decides_no_verdict_of_normal_draws_in_bfloat16():
    chosen = select(Selection("full", ["RandomNormal*/22/*"]))
    graphs = [entry.build().model.graph for each in chosen for entry in each.entries]
    coarse = [graph for graph in graphs if graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16]
    nodes = [node for graph in coarse for node in graph.node if node.op_type.startswith("RandomNormal")]
    assert nodes
    assert all("seed" in [attribute.name for attribute in node.attribute] for node in nodes)

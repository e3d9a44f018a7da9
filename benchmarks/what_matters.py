"""Whether each attribute, optional input and enumerated value matters in some case of a tier, by the oracles.

The tier is chosen by the definitions' statements, and this does not use them to alter anything. It drops the attribute
or input from the model, or swaps a default or listed value for another. That matters if an oracle that gets the case
right gives other outputs beyond the budget, or if all such oracles refuse the altered model. The exit status is 1 if
something does not matter and no reason for that is known.

    python benchmarks/what_matters.py --op ReduceL1
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from _enumerations import values_of
from _idle import excuse_for
from onnx import helper, numpy_helper

from conformance.authoring.operators.schemas import Version, in_force, versions_of
from conformance.core.case import TIERS, Case, Tier
from conformance.core.description import Limits
from conformance.core.errors import exit_status, unknown
from conformance.core.graph.edit import copy_of, keep_only
from conformance.core.graph.types import forget_dims
from conformance.core.graph.walk import attributes_of
from conformance.corpus.selection import entries_of, families_of
from conformance.failures.compare import compare
from conformance.judging.budget import budgets_of
from conformance.judging.oracles import RUNTIMES, Oracles

FATES = ("changes the outputs", "is needed to run", "no oracle runs its cases", "idle", "never set")
"""An item gets the best of these that any case gives it."""
_SECONDS = 2


def items_of(operator: str) -> list[str]:
    """Returns the names of the attributes and optional inputs of all versions, and each `attribute=value`."""
    versions = versions_of(operator).values()
    attributes = sorted({name for version in versions for name in version.attributes})
    values = [f"{name}={value}" for name in attributes for value in values_of(operator, name)]
    return list(dict.fromkeys([*attributes, *(name for version in versions for name in version.optional), *values]))


def _with(node: onnx.NodeProto, name: str, value: Any) -> onnx.NodeProto:
    """Returns the node with another value of an attribute. None drops the attribute."""
    altered = copy_of(node)
    keep_only(altered.attribute, lambda attribute: attribute.name != name)
    if value is not None:
        altered.attribute.append(helper.make_attribute(name, value))
    return altered


def _swaps(node: onnx.NodeProto, version: Version, name: str) -> Iterator[tuple[str, onnx.NodeProto]]:
    """Yields each enumerated value that is in force in the node, with a node that does without it."""
    given, values = attributes_of(node).get(name, version.defaults[name]), values_of(node.op_type, name)
    is_tensor = isinstance(given, onnx.TensorProto)
    held = numpy_helper.to_array(given).tolist() if is_tensor else given if isinstance(given, list) else [given]
    held = [item.decode() if isinstance(item, bytes) else item for item in held]
    for value in (value for value in values if value in held):
        if is_tensor or isinstance(given, list):
            for other in [other for other in values if other != value][:3]:
                swapped = [other if item == value else item for item in held]
                stored = numpy_helper.from_array(np.array(swapped, np.uint8)) if is_tensor else swapped
                yield f"{name}={value}", _with(node, name, stored)
        elif version.defaults[name] in (None, value):
            yield from ((f"{name}={value}", _with(node, name, other)) for other in values if other != value)
        else:
            yield f"{name}={value}", _with(node, name, None)


def _alterations(node: onnx.NodeProto, version: Version) -> Iterator[tuple[str, onnx.NodeProto]]:
    yield from ((attribute.name, _with(node, attribute.name, None)) for attribute in node.attribute)
    for position, (name, source) in enumerate(zip(version.input_names, node.input, strict=False)):
        if source and name in version.optional:
            altered = copy_of(node)
            altered.input[position] = ""
            while altered.input and not altered.input[-1]:
                altered.input.pop()
            yield name, altered
    for name in (name for name in version.attributes if values_of(node.op_type, name)):
        yield from _swaps(node, version, name)


def _answer(oracles: Oracles, oracle: str, case: Case, model: onnx.ModelProto) -> str:
    """Returns what an oracle makes of a model, compared with the outputs that the case states."""
    outcome = oracles.execute(oracle, replace(case, model=model), _SECONDS)
    if outcome.status != "ran":
        return "is needed to run"
    return "changes the outputs" if compare(case.stated or (), outcome.outputs, budgets_of(case)) else "idle"


def fates_of(operator: str, tier: Tier, oracles: Oracles) -> dict[str, tuple[str, str]]:
    """Returns the fate of each item of the operator, with the id of the case that gave it."""
    fates = dict.fromkeys(items_of(operator), ("never set", ""))
    entries = entries_of(families_of(None)[operator], tier) if fates else []
    for entry in sorted(entries, key=lambda entry: ("-static" not in entry.id, len(entry.id))):
        if all(fate == FATES[0] for fate, _ in fates.values()) or (case := entry.build()).invalid:
            continue
        version, faithful = versions_of(operator)[int(case.params["version"])], None
        for item, node in _alterations(case.model.graph.node[-1], version):
            if fates[item][0] in FATES[:2] and not (fates[item][0] == FATES[1] and "=" in item):
                continue
            if faithful is None:
                faithful = [name for name in RUNTIMES if _answer(oracles, name, case, case.model) == "idle"]
            model = copy_of(case.model)
            model.graph.node[-1].CopyFrom(node)
            for output in model.graph.output:
                forget_dims(output)
            answers = {_answer(oracles, name, case, model) for name in faithful}
            fate = next((each for each in (FATES[0], "idle", FATES[1]) if each in answers), FATES[2])
            if FATES.index(fate) < FATES.index(fates[item][0]):
                fates[item] = fate, case.id
    return fates


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tier", choices=TIERS, default="pr")
    parser.add_argument("--op", action="append", metavar="NAME", help="just this operator; repeats")
    parser.add_argument("--all", action="store_true", help="also print what matters, with its case")
    options = parser.parse_args()
    if strangers := set(options.op or ()) - in_force().keys():
        raise unknown("operator", min(strangers), in_force())
    counts: dict[str, Counter[str]] = {"Attributes and optional inputs": Counter(), "Enumerated values": Counter()}
    with closing(Oracles(Limits())) as oracles:
        for operator in options.op or in_force():
            for item, found in fates_of(operator, options.tier, oracles).items():
                fate, detail = found if found[0] in FATES[:2] else excuse_for(operator, item) or found
                counts["Enumerated values" if "=" in item else "Attributes and optional inputs"][fate] += 1
                if options.all or fate not in FATES[:2]:
                    print(f"{operator}.{item}: {fate} ({detail})", flush=True)
    for kind, fates in counts.items():
        print(f"{kind}, {fates.total()}: " + ", ".join(f"{count} {fate}" for fate, count in fates.most_common()))
    return int(any(fates[fate] for fates in counts.values() for fate in FATES[3:]))


if __name__ == "__main__":
    sys.exit(exit_status(main))

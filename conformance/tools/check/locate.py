"""Finding the node at fault, by running the parts of a model that lead up to chosen nodes.

Messages and exposed intermediates only say where to look first. A node is reported once the part that ends in
it fails as the model does, and the parts before it do not.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np
import onnx
from onnx import TensorProto, helper

from conformance.core.case import Case, Within
from conformance.core.graph.edit import prune
from conformance.core.graph.types import Types
from conformance.core.graph.walk import function_key, functions_of, is_standard, reads, subgraphs_of
from conformance.core.result import WRONG_ANSWERS, Result
from conformance.core.signature import Signature
from conformance.core.skeleton import extract, rebuilt, skeleton
from conformance.judging.compare import compare
from conformance.judging.model_judge import ModelJudge
from conformance.judging.tolerance import arrays_in, distance

_PROBES = 60
_EXPOSED_ELEMENTS = 1 << 26
_STEPS = """ArgMax ArgMin Cast CastLike Ceil DynamicQuantizeLinear Equal Floor Greater GreaterOrEqual Hardmax Less
LessOrEqual Mod NonMaxSuppression NonZero QuantizeLinear Round Sign ThresholdedRelu TopK Unique"""
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BFLOAT16)


@dataclass(frozen=True)
class Fault:
    node: onnx.NodeProto
    whole: Case
    """The node stands in the main graph of this case."""
    case: Case
    """This is the smallest part that was seen to fail."""
    alone: bool
    """The node fails with no other before it, given its operands' values."""
    rounding: bool = False
    """The node is a step function, and is right for operands that differ only by rounding."""
    inside: Sequence[onnx.NodeProto] = ()
    """These If nodes and function calls enclose the node, the outermost first."""


def _members(nodes: int) -> list[int]:
    return [position for position, bit in enumerate(reversed(bin(nodes))) if bit == "1"]


class _Search:
    """Sets of nodes are integers, with one bit per position in the graph."""

    def __init__(self, judge: ModelJudge, case: Case, result: Result) -> None:
        self._judge, self._case, self._result = judge, case, result
        self._wrong = result.verdict in WRONG_ANSWERS
        self._until = result.stage if result.stage in ("import", "compile") else "run"
        self._types, graph = judge.inspector.types(case), case.model.graph
        self._nodes, self._used = graph.node, {value.name for value in graph.output}
        self._cones: list[int] = []
        made: dict[str, int] = {}
        for position, node in enumerate(graph.node):
            self._used.update(needs := reads(node))
            self._cones.append(reduce(or_, (made.get(name, 0) for name in needs), 1 << position))
            made |= dict.fromkeys(node.output, self._cones[-1])
        live = reduce(or_, (made.get(value.name, 0) for value in graph.output))
        self._suspects = sum(1 << i for i, node in enumerate(graph.node) if node.op_type != "Constant")
        self._suspects &= live if self._wrong else -1

    def _outputs(self, position: int) -> list[str]:
        names = [name for name in self._nodes[position].output if name]
        return [name for name in names if name in self._used] or names[:1]

    def _is_float(self, position: int) -> bool:
        types = (self._types.get(name, onnx.TypeProto()) for name in self._outputs(position))
        return all(each.tensor_type.elem_type in _FLOATS for each in types)

    def fails(self, part: Case) -> bool | None:
        """Says whether the part fails as the model does. Returns None if it shows neither that nor its absence."""
        found = self._judge(part, self._until)
        if Signature.of(found) == Signature.of(self._result):
            return True
        # The model met this refusal first, so a part with its node would too.
        other = not self._wrong and self._until != "run" and found.verdict not in ("unscored", "harness-error")
        return False if found.verdict == "pass" or other else None

    def _diverging(self) -> Iterator[int]:
        """Yields the nodes whose values are off when every value is exposed, which can switch fusions off."""
        shapes, everything = self._judge.inspector.shapes(self._case), _members(self._suspects)
        for exposed in (everything, [position for position in everything if self._is_float(position)]):
            owners = {name: position for position in exposed for name in self._outputs(position) if name in shapes}
            if not owners or sum(np.prod(shapes[name]) for name in owners) > _EXPOSED_ELEMENTS:
                return
            part = extract(self._case, list(owners), self._types)
            got, wanted = self._judge.execute(part), self._judge.inspector.run(part)
            if got.status == wanted.status == "ran" and len(got.outputs[0]) == len(owners):
                for index, position in enumerate(owners.values()):
                    a, b = ([[values[index]] for values in each.outputs] for each in (wanted, got))
                    peak = distance(a, [np.zeros_like(array) for array in arrays_in(a)])
                    share = 0 if not self._is_float(position) else 1e-4 if a[0][0].itemsize > 2 else 3e-2
                    if compare(a, b, [Within("a hint", atol=share * peak)]):
                        yield position
                return

    def _likely(self) -> int:
        if self._wrong:
            return sum(1 << position for position in [next(self._diverging(), -1)] if position >= 0)
        words = set(re.findall(r"[^\s'\"`(),<>\[\]{}]+", self._result.message))
        words |= {word.strip(":.") for word in words}
        named = sum(1 << i for i, node in enumerate(self._nodes) if len(node.name) > 2 and node.name in words)
        return named or sum(1 << i for i, node in enumerate(self._nodes) if node.op_type in words)

    def _tips(self, group: list[int]) -> list[int]:
        behind = reduce(or_, (self._cones[position] ^ 1 << position for position in group))
        return [position for position in group if not behind >> position & 1]

    def culprit(self) -> tuple[onnx.NodeProto, Case] | None:
        found, likely, group = None, self._likely(), list[int]()
        for _ in range(_PROBES):
            if not self._suspects:
                return found
            pool = _members(self._suspects & likely or self._suspects)
            tips, group = self._tips(group or pool[: (len(pool) + 1) // 2]), []
            part = extract(self._case, [name for tip in tips for name in self._outputs(tip)], self._types)
            fails, covered = self.fails(part), reduce(or_, (self._cones[tip] for tip in tips))
            if fails and len(tips) == 1:
                found = self._nodes[tips[0]], part
                self._suspects &= covered ^ 1 << tips[0]
                if likely >> tips[0] & 1 and not self._suspects & likely:  # one run should clear all the others
                    group = _members(self._suspects)
            elif fails is not None:
                self._suspects &= covered if fails else ~covered
            elif len(tips) > 1:  # often a binding cannot return one of these values
                group = [max(tips, key=lambda t: (self._is_float(t), (self._cones[t] & self._suspects).bit_count()))]
            else:
                self._suspects ^= 1 << tips[0]
        return None


def _operands(part: Case, node: onnx.NodeProto) -> list[str]:
    """Returns the node's operands that other nodes compute."""
    computed = {name for each in part.model.graph.node if each.op_type != "Constant" for name in each.output}
    return [name for name in reads(node) if name in computed]


def _lone(judge: ModelJudge, part: Case, operands: list[str], types: Types) -> Iterator[Case]:
    """Yields the part's last node with its operands as inputs: of static shapes, then of the inferred ones."""
    if not operands or not (cuts := judge.inspector.values(part, operands)):
        return
    yield (lone := extract(part, [value.name for value in part.model.graph.output], types, cuts))
    model = skeleton(lone)
    for value in model.graph.input:
        value.type.CopyFrom(types.get(value.name, value.type))
    if model.graph.input != lone.model.graph.input:
        yield rebuilt(lone, model)


def _is_rounding(judge: ModelJudge, part: Case, node: onnx.NodeProto, types: Types) -> bool:
    operands, outputs = _operands(part, node), [value.name for value in part.model.graph.output]
    before = extract(part, operands, types)
    if judge(before).verdict != "pass":
        return False
    own = [dict(zip(operands, values, strict=True)) for values in judge.execute(before).outputs]
    expected = judge.inspector.expect(extract(part, outputs, types, own))
    given = judge.execute(part)
    if expected.problem or given.status != "ran":
        return False
    return compare(expected.expected, given.outputs, expected.budgets) is None


def _opened(judge: ModelJudge, part: Case, node: onnx.NodeProto) -> Iterator[Case]:
    """Yields the part with the body of its last node, a function call or an If, in that node's place."""
    if function_key(node) in functions_of(part.model):
        if model := judge.inspector.transformed(skeleton(part), "inline"):
            yield rebuilt(part, model)
    elif node.op_type == "If" and is_standard(node):
        for branch in subgraphs_of(node):
            model = skeleton(part)
            del model.graph.node[-1]
            model.graph.node.extend(branch.node)
            model.graph.initializer.extend(branch.initializer)
            for inner, outer in zip(branch.output, node.output, strict=True):
                if outer and outer != inner.name:
                    model.graph.node.append(helper.make_node("Identity", [inner.name], [outer]))
            model.ir_version = max(model.ir_version, 4)
            prune(model.graph)
            yield rebuilt(part, model)


def locate(judge: ModelJudge, case: Case, result: Result) -> Fault | None:
    """Returns None if no one node shows the failure, or if each run would cost a whole deadline."""
    if result.verdict == "timeout" or case.invalid:
        return None
    search = _Search(judge, case, result)
    if not (found := search.culprit()):
        return None
    node, part = found
    types, operands = judge.inspector.types(case), _operands(part, node)
    fault = Fault(node, case, part, alone=not operands)
    if lone := next(filter(search.fails, _lone(judge, part, operands, types)), None):
        fault = replace(fault, case=lone, alone=True)
    if not fault.alone and result.verdict in WRONG_ANSWERS:
        before = extract(part, operands, types)
        if (earlier := judge(before)).verdict in WRONG_ANSWERS:  # such as a wrong shape that became a wrong sum
            return locate(judge, before, earlier) or fault
        if node.op_type in _STEPS.split():
            return replace(fault, rounding=_is_rounding(judge, part, node, types))
    for opened in _opened(judge, fault.case, node):
        if search.fails(opened) and (inner := locate(judge, opened, result)):
            return replace(inner, inside=[node, *inner.inside])
    return fault

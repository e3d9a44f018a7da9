"""Finding the first node whose part of the model, which is all that leads up to it, fails as the whole does.

Messages and exposed intermediates only say where to look first.
"""

import re
from collections.abc import Iterator
from functools import reduce
from operator import or_

import numpy as np
import onnx
from onnx import TensorProto

from conformance.core.case import Case
from conformance.core.graph.walk import made_by, reads
from conformance.core.result import WRONG_ANSWERS, Result
from conformance.core.skeleton import extract, skeleton
from conformance.debugging.model.symptom import Symptom
from conformance.judging.model_judge import ModelJudge
from conformance.judging.tolerance import clearly_differ
from conformance.worker.adapter import BindingLimit

_PROBES = 60
_EXPOSED_ELEMENTS = 1 << 24
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BFLOAT16)


def _members(nodes: int) -> list[int]:
    return [position for position, bit in enumerate(reversed(bin(nodes))) if bit == "1"]


class Bisection:
    """Sets of nodes are integers, with one bit per position in the graph."""

    def __init__(self, judge: ModelJudge, case: Case, result: Result) -> None:
        self._judge, self._case, self._result = judge, case, result
        self._wrong = result.verdict in WRONG_ANSWERS
        self.symptom = Symptom(case, result)
        self.until = result.stage if result.stage in ("import", "compile") else "run"
        self._types, graph = judge.inspector.types(case), skeleton(case).graph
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
        names = made_by(self._nodes[position])
        return [name for name in names if name in self._used] or names[:1]

    def _is_float(self, position: int) -> bool:
        types = (self._types.get(name, onnx.TypeProto()) for name in self._outputs(position))
        return all(each.tensor_type.elem_type in _FLOATS for each in types)

    def clears(self, found: Result) -> bool:
        """Says whether a part has got past the failure. Against a refusal, that it ran to the end is enough."""
        unreturned = found.message.startswith(BindingLimit.__name__) and "cannot return" in found.message
        return found.verdict == "pass" or (unreturned and not self._wrong)

    def fails(self, part: Case) -> bool | None:
        """Says whether the part fails as the model does. Returns None if it shows neither that nor its absence."""
        found = self._judge(part, self.until)
        if self.symptom.shows_in(found):
            return True
        # The model met this refusal first, so a part with its node would too.
        other = not self._wrong and self.until != "run" and found.verdict not in ("unscored", "harness-error")
        return False if self.clears(found) or other else None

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
                    if any(
                        clearly_differ(a[index], b[index]) for a, b in zip(wanted.outputs, got.outputs, strict=True)
                    ):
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

"""Finds the operator or the dtype that is to blame for a failure whose own message does not say.

The tests run in a worker of their own, after the verdict is settled, so they can change none.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import onnx
from onnx import numpy_helper

from conformance.authoring.models import model
from conformance.core.case import Case, Value
from conformance.core.dtypes import element_type
from conformance.core.graph.edit import ML, copy_of, prune, refill
from conformance.core.graph.tensors import tensors_of
from conformance.core.graph.walk import STANDARD_DOMAINS, attributes_of, made_by
from conformance.core.result import Result
from conformance.core.skeleton import rebuilt
from conformance.failures.budgets import Within
from conformance.failures.compare import compare
from conformance.failures.messages import operators_named
from conformance.failures.reasons import NO_SUCH_OPERATOR
from conformance.failures.verdicts import Verdict
from conformance.judging.culprit import CulpritSearch
from conformance.judging.evidence import Evidence
from conformance.judging.groups import Groups
from conformance.judging.model_judge import ModelJudge
from conformance.judging.tolerance import arrays_in
from conformance.running.batch import Prepared
from conformance.supervision import plugins
from conformance.worker.elements import name_of

_MOST_NODES, _MOST_BYTES = 200, 1 << 20
_WIDE_INTEGERS = ("int64", "uint64", "uint32")
_SINGLE = Within("the precision of float32", rtol=1e-5, atol=1e-30)


def _computing(case: Case) -> list[onnx.NodeProto]:
    """Returns the nodes that may be at fault. Constants count only where the graph has nothing else."""
    nodes = [node for node in case.model.graph.node if made_by(node)]
    return [node for node in nodes if node.op_type != "Constant"] or nodes


def _control(dtype: np.dtype) -> Case:
    """Returns a lone Add, or an And, on values that need all the bits of the dtype."""
    value = np.iinfo(dtype).max // 2 if dtype.kind in "iu" else 1 / 3
    x, kind = np.full((2, 3), value, dtype), onnx.TensorProto.DataType.Name(element_type(dtype)).lower()
    node = f"y = {'And' if dtype.kind == 'b' else 'Add'}(a, b)"
    graph = f"control ({kind}[2,3] a, {kind}[2,3] b) => ({kind}[2,3] y) {{ {node} }}"
    return Case(f"control-{kind}", model(graph, 14), ({"a": x, "b": x},))


def _needs_64_bits(array: np.ndarray) -> bool:
    """Says whether a tensor has integers beyond int32. The ends of int64 do not count: they mean "to the end"."""
    numbers = array.ravel().tolist() if array.dtype.name in _WIDE_INTEGERS else []
    return any(not -(2**31) <= n < 2**31 and n not in (-(2**63), 1 - 2**63, 2**63 - 1) for n in numbers)


def _operator_of(node: onnx.NodeProto | None) -> str:
    """Returns the node's operator. A call of one of the model's own functions has none."""
    return node.op_type if node and node.domain in (*STANDARD_DOMAINS, ML) else ""


def _with_taken_branch(case: Case, node: onnx.NodeProto) -> Case | None:
    """Returns the case with an If replaced by its branch, if its condition is an input that never changes."""
    conditions = [feed.get(node.input[0]) for feed in case.inputs] if node.op_type == "If" else [None]
    if any(each is None for each in conditions) or len(set(map(bool, conditions))) > 1:
        return None
    opened, branch = copy_of(case.model), attributes_of(node)["then_branch" if conditions[0] else "else_branch"]
    results = zip(branch.output, node.output, strict=True)
    inner = [*branch.node, *(onnx.helper.make_node("Identity", [value.name], [name]) for value, name in results)]
    outer = case.model.graph.node
    refill(opened.graph.node, (new for old in outer for new in (inner if old.output == node.output else [old])))
    opened.graph.initializer.extend(branch.initializer)
    prune(opened.graph)
    return rebuilt(case, opened)


def _in_single_precision(value: Value) -> Value:
    if isinstance(value, np.ndarray) and value.dtype == np.float64:
        with np.errstate(all="ignore"):
            return value.astype(np.float32).astype(np.float64)
    return value


class Attribution:
    def __init__(self, judge: ModelJudge) -> None:
        self._judge, self._inspector = judge, judge.inspector
        self._controls: dict[np.dtype, Verdict | None] = {}

    def blame(self, prepared: Prepared, result: Result) -> Result:
        """Returns the result with `blamed` filled in, where a test shows what is to blame."""
        case, evidence = prepared.case, prepared.evidence
        if case is None or not result.verdict.is_failure or plugins.is_command(self._judge.adapter):
            return result
        is_small = len(case.data) <= _MOST_BYTES and len(case.model.graph.node) <= _MOST_NODES
        if case.invalid or case.external or case.on_disk or not is_small:
            return result
        # A model that cannot be taken apart, or a worker that does not start, is no reason to lose the verdict.
        with suppress(Exception):
            if result.verdict.is_wrong_answer:
                return replace(result, blamed=self._of_wrong_answer(case, evidence, result))
            reason, named = result.failure.reason, case.operators.intersection(operators_named(result.message))
            is_explained = reason.identifies_cause or reason.text == NO_SUCH_OPERATOR or named
            if (result.verdict is Verdict.CRASH or result.verdict.is_refusal) and not is_explained:
                return replace(result, blamed=self._failing_node(case, result))
        return result

    def _of_wrong_answer(self, case: Case, evidence: Evidence, result: Result) -> str:
        suspects = self._demanding_dtypes(case, evidence, result)
        dtype = next((each for each in suspects if self._control_verdict(each) == result.verdict), None)
        return self._failing_node(case, result) if dtype is None else name_of(dtype)

    def _demanding_dtypes(self, case: Case, evidence: Evidence, result: Result) -> Iterator[np.dtype]:
        """Yields the dtypes that an importer must have in full to get this case right."""
        expected = list(arrays_in(evidence.expected))
        if result.verdict is Verdict.WRONG_DTYPE:
            dtypes = {array.dtype for array in expected} - {np.dtype(np.float32)}
            yield from (dtype for dtype in dtypes if dtype.name == result.facts.expected_dtype)
        elif result.verdict is Verdict.WRONG_VALUE:
            given = list(arrays_in([list(feed.values()) for feed in case.inputs]))
            stored = [numpy_helper.to_array(t) for t in tensors_of(case.model)]
            yield from sorted({array.dtype for array in [*given, *stored, *expected] if _needs_64_bits(array)}, key=str)
            if any(array.dtype == np.float64 for array in given):
                feeds = tuple({name: _in_single_precision(v) for name, v in feed.items()} for feed in case.inputs)
                rounded = self._inspector.run(replace(case, inputs=feeds))
                budgets = [_SINGLE] * len(case.output_ports)
                if rounded.status == "ran" and compare(evidence.expected, rounded.outputs, budgets):
                    yield np.dtype(np.float64)

    def _control_verdict(self, dtype: np.dtype) -> Verdict | None:
        if dtype not in self._controls:
            self._controls[dtype] = self._judge(_control(dtype)).verdict if dtype.kind in "biuf" else None
        return self._controls[dtype]

    def _failing_node(self, case: Case, result: Result) -> str:
        """Returns the operator of the node at which the model fails, if it also fails on the oracle's operands."""
        if len(nodes := _computing(case)) == 1:
            return _operator_of(nodes[0])
        search = CulpritSearch(self._judge, case, result)
        if not (found := search.culprit(any_wrong_answer=True)):
            return ""
        node, part = found
        if (opened := _with_taken_branch(case, node)) and (again := self._judge(opened)).verdict is result.verdict:
            return self._failing_node(opened, again)
        groups = Groups(
            self._inspector, part, self._inspector.types(case), partial(search.fails, any_wrong_answer=True)
        )
        # A node may be wrong only for a shape or a sequence that the graph computes.
        alone = groups.alone_on_its_data() if search.diverges_first(node) else groups.alone()
        return _operator_of(node) if alone else ""

    def close(self) -> None:
        self._judge.close()

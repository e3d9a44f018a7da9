"""Which operator or dtype is to blame for a failure whose own message does not say.

The tests run in a worker of their own, after the verdict is settled, so they can change none.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx
from onnx import numpy_helper

from conformance.authoring.models import model
from conformance.core.case import Case, Value, Within
from conformance.core.dtypes import element_type, name_of
from conformance.core.graph.edit import ML
from conformance.core.graph.tensors import tensors_of
from conformance.core.graph.walk import STANDARD_DOMAINS, made_by, reads
from conformance.core.messages import NO_SUCH_OPERATOR, operators_named
from conformance.core.reasons import reason_of
from conformance.core.result import FAILURES, REFUSALS, WRONG_ANSWERS, Result
from conformance.core.skeleton import extract, rebuilt, skeleton
from conformance.judging.compare import compare
from conformance.judging.evidence import Evidence
from conformance.judging.model_judge import ModelJudge
from conformance.judging.tolerance import arrays_in, distance
from conformance.running.batch import Prepared
from conformance.supervision import plugins

_MOST_NODES, _MOST_BYTES, _MOST_PROBES = 200, 1 << 20, 16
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
    """The ends of int64 do not count, since they only mean "to the end" in an operator such as Slice."""
    numbers = array.ravel().tolist() if array.dtype.name in _WIDE_INTEGERS else []
    return any(not -(2**31) <= n < 2**31 and n not in (-(2**63), 1 - 2**63, 2**63 - 1) for n in numbers)


def _is_data(value: Value) -> bool:
    """Says whether the value is a tensor that cannot be a shape or an index."""
    return isinstance(value, np.ndarray) and value.dtype not in (np.int32, np.int64)


def _operator_of(node: onnx.NodeProto | None) -> str:
    """A call of one of the model's own functions is no operator."""
    return node.op_type if node and node.domain in (*STANDARD_DOMAINS, ML) else ""


def _in_single_precision(value: Value) -> Value:
    if isinstance(value, np.ndarray) and value.dtype == np.float64:
        with np.errstate(all="ignore"):
            return value.astype(np.float32).astype(np.float64)
    return value


class Attribution:
    def __init__(self, judge: ModelJudge) -> None:
        self._judge, self._inspector = judge, judge.inspector
        self._controls: dict[np.dtype, str] = {}

    def blame(self, prepared: Prepared, result: Result) -> Result:
        """Returns the result with `blamed` filled in, where a test shows what is to blame."""
        case, evidence = prepared.case, prepared.evidence
        if case is None or result.verdict not in FAILURES or plugins.is_command(self._judge.adapter):
            return result
        is_small = len(case.data) <= _MOST_BYTES and len(case.model.graph.node) <= _MOST_NODES
        if case.invalid or case.external or case.on_disk or not is_small:
            return result
        # A model that cannot be taken apart, or a worker that does not start, is no reason to lose the verdict.
        with suppress(Exception):
            if result.verdict in WRONG_ANSWERS:
                return replace(result, blamed=self._of_wrong_answer(case, evidence, result))
            reason, named = reason_of(result), case.operators.intersection(operators_named(result.message))
            is_explained = reason.is_telling or reason.text == NO_SUCH_OPERATOR or named
            if result.verdict in ("crash", *REFUSALS) and not is_explained:
                return replace(result, blamed=self._failing_node(case, result))
        return result

    def _of_wrong_answer(self, case: Case, evidence: Evidence, result: Result) -> str:
        suspects = self._demanding_dtypes(case, evidence, result)
        dtype = next((each for each in suspects if self._control_verdict(each) == result.verdict), None)
        return self._failing_node(case, result) if dtype is None else name_of(dtype)

    def _demanding_dtypes(self, case: Case, evidence: Evidence, result: Result) -> Iterator[np.dtype]:
        """Yields the dtypes that an importer must have in full to get this case right."""
        expected = list(arrays_in(evidence.expected))
        if result.verdict == "wrong-dtype":
            dtypes = {array.dtype for array in expected} - {np.dtype(np.float32)}
            yield from (dtype for dtype in dtypes if f"expected {dtype.name}," in result.message)
        elif result.verdict == "wrong-value":
            given = list(arrays_in([list(feed.values()) for feed in case.inputs]))
            stored = [numpy_helper.to_array(t) for t in tensors_of(case.model)]
            yield from sorted({array.dtype for array in [*given, *stored, *expected] if _needs_64_bits(array)}, key=str)
            if any(array.dtype == np.float64 for array in given):
                feeds = tuple({name: _in_single_precision(v) for name, v in feed.items()} for feed in case.inputs)
                rounded = self._inspector.run(replace(case, inputs=feeds))
                budgets = [_SINGLE] * len(case.output_ports)
                if rounded.status == "ran" and compare(evidence.expected, rounded.outputs, budgets):
                    yield np.dtype(np.float64)

    def _control_verdict(self, dtype: np.dtype) -> str:
        if dtype not in self._controls:
            self._controls[dtype] = self._judge(_control(dtype)).verdict if dtype.kind in "biuf" else ""
        return self._controls[dtype]

    def _first_diverging(self, case: Case, nodes: list[onnx.NodeProto]) -> onnx.NodeProto | None:
        """Returns the first node whose output is far from the oracle's, in one run with every value as an output."""
        owners = {name: node for node in nodes for name in made_by(node)}
        exposed = extract(case, list(owners), self._inspector.types(case))
        got, wanted = self._judge.execute(exposed), self._inspector.run(exposed)
        if got.status == wanted.status == "ran" and all(len(values) == len(owners) for values in got.outputs):
            for position, node in enumerate(owners.values()):
                a, b = ([[values[position]] for values in each.outputs] for each in (wanted, got))
                peak = distance(a, [np.zeros_like(array) for array in arrays_in(a)])
                share = 3e-2 if any(array.itemsize == 2 for array in arrays_in(a)) else 1e-4
                if compare(a, b, [Within("a hint", atol=share * peak)]):
                    return node
        return None

    def _failing_node(self, case: Case, result: Result) -> str:
        """Returns the operator of the first node that fails as the model does, given the oracle's operands."""
        nodes = _computing(case)
        if len(nodes) == 1:
            return _operator_of(nodes[0])
        values = self._inspector.values(case, [name for node in nodes for name in made_by(node)]) or []
        if values and result.verdict in WRONG_ANSWERS and (first := self._first_diverging(case, nodes)):
            # A node may be wrong only for a shape or a sequence that the graph computes, so those keep their nodes.
            data = [{name: v for name, v in each.items() if _is_data(v)} for each in values]
            return _operator_of(first) if self._fails_alike(case, result, first, data) else ""
        firsts = list({node.op_type: node for node in reversed(nodes)}.values())
        probed = sorted(nodes, key=lambda node: node not in firsts)[:_MOST_PROBES] if values else []
        return _operator_of(next((node for node in probed if self._fails_alike(case, result, node, values)), None))

    def _fails_alike(self, case: Case, result: Result, node: onnx.NodeProto, values: list[dict[str, Value]]) -> bool:
        """Says whether the node fails as the model does, where those of its operands that have `values` are inputs."""
        cuts = [{name: each[name] for name in reads(node) if name in each} for each in values]
        types = self._inspector.types(case)
        part = extract(case, made_by(node), types, cuts)
        typed = skeleton(part)
        for operand in (value for value in typed.graph.input if value.name in cuts[0] and value.name in types):
            operand.type.CopyFrom(types[operand.name])  # The importer knows as much of its shape as in the model.
        alone = self._judge(rebuilt(part, typed))
        if result.verdict in WRONG_ANSWERS:
            return alone.verdict in WRONG_ANSWERS
        return alone.verdict == result.verdict and reason_of(alone) == reason_of(result)

    def close(self) -> None:
        self._judge.close()

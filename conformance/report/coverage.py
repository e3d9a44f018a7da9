"""Computes what the cases cover from their models and `onnx.defs`."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import onnx

from conformance.authoring.operators.assemble import SCAFFOLDING
from conformance.authoring.operators.schemas import in_force
from conformance.core.case import Case
from conformance.core.graph.walk import all_nodes, runtime_inputs
from conformance.judging.evidence import Evidence

OperatorVersion = tuple[str, int]


def is_live(operator: str) -> bool:
    """Says whether the latest onnx has the operator, and has not deprecated it."""
    versions = in_force()[operator]
    return bool(versions) and not onnx.defs.get_schema(operator, versions[max(versions)].domain).deprecated


def _is_dynamic(case: Case) -> bool:
    def open_dims(declared: onnx.TypeProto) -> bool:
        kind = declared.WhichOneof("value")
        if kind in ("sequence_type", "optional_type"):
            return len(case.inputs) > 1
        return any(not dim.HasField("dim_value") for dim in declared.tensor_type.shape.dim)

    return any(open_dims(value.type) for value in runtime_inputs(case.model.graph))


def _nodes_under_test(case: Case) -> list[onnx.NodeProto]:
    """Returns the standard nodes, without those that only feed the operator that the case is about."""
    nodes = [node for node in all_nodes(case.model) if node.op_type in in_force()]
    subject = case.id.partition("/")[0]
    return [n for n in nodes if n.op_type == subject or subject not in in_force() or n.op_type not in SCAFFOLDING]


@dataclass
class Coverage:
    valid: set[OperatorVersion] = field(default_factory=set)
    """These versions have a scored valid case."""
    dynamic: set[str] = field(default_factory=set)
    invalid: set[str] = field(default_factory=set)
    attributes: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    cases: Counter[str] = field(default_factory=Counter)
    unscored: defaultdict[OperatorVersion, str] = field(default_factory=lambda: defaultdict(str))
    """This holds one reason for each version that has an unscored case."""
    doubtful: dict[str, str] = field(default_factory=dict)
    """This holds the reason for each broken or unscored case."""

    def add(self, case_id: str, case: Case | None, evidence: Evidence) -> None:
        if evidence.fault or evidence.problem:
            self.doubtful[case_id] = evidence.fault or evidence.problem
        if case is None or evidence.fault:
            self.cases["broken"] += 1
            return
        nodes = _nodes_under_test(case)
        opsets = {opset.domain: opset.version for opset in case.model.opset_import}
        versions = {
            (node.op_type, max((v for v in in_force()[node.op_type] if v <= opsets.get(node.domain, 0)), default=0))
            for node in nodes
        }
        if case.invalid:
            self.cases["invalid, unconfirmed" if evidence.problem else "invalid, confirmed"] += 1
            operators, subject = {node.op_type for node in nodes}, case.id.partition("/")[0]
            operators = {subject} if subject in operators else operators
            # In a larger graph, nothing says which node is the broken one.
            self.invalid |= operators if len(operators) == 1 and not evidence.problem else set()
        elif evidence.problem:
            self.cases["valid, disputed" if evidence.disputed else "valid, no source"] += 1
            self.unscored.update(dict.fromkeys(versions, evidence.problem))
        else:
            self.cases["valid, two or more sources" if len(evidence.sources) > 1 else "valid, one source"] += 1
            self.valid |= versions
            self.dynamic |= {node.op_type for node in nodes} if _is_dynamic(case) else set()
            for node in nodes:
                self.attributes[node.op_type].update(attribute.name for attribute in node.attribute)

    def attributes_never_set(self, operator: str) -> list[str]:
        known = {name for schema in in_force()[operator].values() for name in schema.attributes}
        return sorted(known - self.attributes[operator])

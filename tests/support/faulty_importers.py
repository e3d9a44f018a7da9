"""Importers with planted faults, for the tests of `reduce` and of blaming. Each is onnx.reference but for its fault."""

import os
import sys
import time

import numpy as np
from conformance_worker.adapters.reference import Reference
from onnx import numpy_helper

VAGUE = "something went wrong somewhere in this model"


def nodes_in(body):
    for node in body.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_in(attribute.g)


class Faulty(Reference):
    def load(self, model):
        proto = model.proto()
        self.spoil(proto, [node for body in [proto.graph, *proto.functions] for node in nodes_in(body)], model)
        model.data, model.external = proto.SerializeToString(), False
        return super().load(model)


class NoErf(Faulty):
    """It quotes names, as real importers do."""

    def spoil(self, proto, nodes, model):
        for node in nodes:
            if node.op_type == "Erf":
                raise RuntimeError(f"bad Erf ({proto.graph.name} {proto.doc_string} {node.name} {node.input[0]})")


class NamesItsFolders(Faulty):
    def spoil(self, proto, nodes, model):
        if any(node.op_type == "Erf" for node in nodes):
            raise RuntimeError(f"bad Erf in {os.getcwd()}: see {__file__}, and /opt/SECRET/sdk/import.log")


class NeedsEverything(Faulty):
    """Its failure needs each place in which a model can hold something private."""

    def spoil(self, proto, nodes, model):
        inner = {node.op_type for function in proto.functions for node in nodes_in(function)}
        branches = [a.g for node in nodes if node.op_type == "If" for a in node.attribute]
        operators = {"Einsum", "LabelEncoder", "Scaler", "MatMul", "Gather", "FusedMatMul"}
        symbols = [dim.dim_param for value in proto.graph.input for dim in value.type.tensor_type.shape.dim]
        needs = [operators <= {node.op_type for node in nodes}, {"Constant", "LeakyRelu"} <= inner, any(symbols)]
        if all(needs) and any(branch.initializer for branch in branches) and model.external:
            quoted = [proto.functions[0].name, proto.functions[0].domain, *symbols, *nodes[0].input, nodes[0].name]
            raise RuntimeError(f"too much ({' '.join(quoted)})")


class SubAdds(Faulty):
    def spoil(self, proto, nodes, model):
        for node in nodes:
            if node.op_type == "Sub":
                node.op_type = "Add"


class DiesOfErf(Faulty):
    def spoil(self, proto, nodes, model):
        if any(node.op_type == "Erf" for node in nodes):
            os._exit(3)


class AbortsTwice(Faulty):
    """It panics on Erf, and failing that on Tanh, with the same words and a few lines further down."""

    def spoil(self, proto, nodes, model):
        for operator, line in (("Erf", 21), ("Tanh", 44)):
            if any(node.op_type == operator for node in nodes):
                print(f"thread 'main' panicked at core/src/ops/math.rs:{line}:6:\nno such axis", file=sys.stderr)
                sys.stderr.flush()
                os._exit(3)


class OneWeight(Faulty):
    def spoil(self, proto, nodes, model):
        if any((numpy_helper.to_array(tensor) == np.float32(1234.5625)).any() for tensor in proto.graph.initializer):
            raise RuntimeError("that weight")


class OneName(Faulty):
    def spoil(self, proto, nodes, model):
        if any("SECRET" in value.name for value in proto.graph.input):
            raise RuntimeError("that name")


class ByInterpreter(Faulty):
    """In a venv called `old` it fails on Erf, and in any other on a model without Tanh."""

    def spoil(self, proto, nodes, model):
        operators = {node.op_type for node in nodes}
        if "Erf" in operators and (os.path.basename(sys.prefix) == "old" or "Tanh" not in operators):
            raise RuntimeError("bad Erf")


class Stalls(NoErf):
    """If there is a file `stall`, it takes that away and hangs, on the first model that has lost a node."""

    most = 0

    def spoil(self, proto, nodes, model):
        self.most = max(self.most, len(proto.graph.node))
        if len(proto.graph.node) < self.most and os.path.exists("stall"):
            os.remove("stall")
            time.sleep(600)
        super().spoil(proto, nodes, model)


class Flawed(SubAdds):
    """It also refuses Erf without naming it, fuses Sin and Sinh wrongly, and narrows inputs and constants."""

    def spoil(self, proto, nodes, model):
        super().spoil(proto, nodes, model)
        for node, after in zip(nodes, [*nodes[1:], None], strict=True):
            if node.op_type == "Erf":
                raise RuntimeError(VAGUE)
            if node.op_type == "Sin" and after and len(proto.graph.output) == 1:
                node.op_type = "Identity"
            if node.op_type == "Constant":
                node.attribute[0].t.CopyFrom(numpy_helper.from_array(np.int32([[1, 2, 3]])))
            if node.op_type == "Log" and after and after.op_type == "Sinh":
                after.op_type = "Identity"

    def run(self, evaluator, inputs, model):
        narrow = {"int64": np.int32, "float64": np.float32}
        inputs = {name: x.astype(narrow.get(x.dtype.name, x.dtype)).astype(x.dtype) for name, x in inputs.items()}
        return super().run(evaluator, inputs, model)

"""A Split that states the number of its parts. Importers treat it as another operator than one that states sizes."""

import onnx
from onnx import helper

from ._builder import Node, Tensor


class _CountedSplit(Node):
    """The sizes serve only to compute the node, and are left out of the model."""

    def proto(self, opset: int) -> onnx.NodeProto:
        names = [tensor.name for tensor in self.outputs]
        count = len(names) if opset >= 18 else None
        return helper.make_node("Split", [self.operands[0].name], names, axis=self.named["axis"], num_outputs=count)


def equal_parts(x: Tensor, count: int, axis: int = -1) -> list[Tensor]:
    """Returns the parts of an axis whose size is fixed and a multiple of their number."""
    node = _CountedSplit("Split", [x], {"split": [x.shape[axis] // count] * count, "axis": axis})
    x.graph.append(node)
    return node.outputs

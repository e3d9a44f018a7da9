"""Lays a small graph out in layers, for a drawing."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

import onnx

from conformance.core.graph.types import dims_of
from conformance.core.graph.walk import reads, runtime_inputs
from conformance.worker.elements import ELEMENT_NAMES

MOST_NODES = 60
_CHARACTER, _LINE, _GAP_X, _GAP_Y, _WIDEST, _ATTRIBUTES = 7.3, 16, 16, 30, 34, 6


@dataclass
class _Box:
    kind: str
    lines: list[str]
    sources: list[int]
    layer: int = 0
    x: float = 0
    y: float = 0

    def __post_init__(self) -> None:
        self.lines = [line if len(line) <= _WIDEST else line[: _WIDEST - 1] + "…" for line in self.lines]
        self.width = round(max(map(len, self.lines)) * _CHARACTER + 20)
        self.height = len(self.lines) * _LINE + 10


def _shaped(element: int, dims: Any) -> str:
    return f"{ELEMENT_NAMES.get(element, '?')}[{','.join(map(str, dims))}]"


def _type(declared: onnx.TypeProto) -> str:
    if not declared.HasField("tensor_type"):
        return (declared.WhichOneof("value") or "?").removesuffix("_type")
    dims = dims_of(declared)
    return _shaped(declared.tensor_type.elem_type, ["..."] if dims is None else ["?" if d is None else d for d in dims])


def _attribute(attribute: onnx.AttributeProto) -> str:
    if attribute.HasField("g"):
        return f"{attribute.name}: {' '.join(node.op_type for node in attribute.g.node)}"
    if attribute.HasField("t"):
        return f"{attribute.name}: {_shaped(attribute.t.data_type, attribute.t.dims)}"
    numbers = [*attribute.ints, *(float(f"{number:.4g}") for number in attribute.floats)]
    single = {attribute.INT: attribute.i, attribute.FLOAT: f"{attribute.f:.4g}"}.get(attribute.type)
    value = attribute.s.decode(errors="replace") or (numbers if single is None else single)
    return f"{attribute.name}={value}".replace(", ", ",") if value != [] else attribute.name


def _boxes(graph: onnx.GraphProto) -> list[_Box]:
    boxes = [_Box("port", [value.name, _type(value.type)], []) for value in runtime_inputs(graph)]
    boxes += [_Box("constant", [t.name, _shaped(t.data_type, t.dims)], []) for t in graph.initializer]
    makers = {value.name: index for index, value in enumerate([*runtime_inputs(graph), *graph.initializer])}
    for node in graph.node:
        sources = list(dict.fromkeys(makers[name] for name in reads(node) if name in makers))
        makers |= {name: len(boxes) for name in node.output if name}
        boxes.append(_Box("node", [node.op_type, *map(_attribute, node.attribute[:_ATTRIBUTES])], sources))
    for value in graph.output:
        sources = [makers[value.name]] if value.name in makers else []
        boxes.append(_Box("port", [value.name, _type(value.type)], sources))
    return boxes


def drawing(graph: onnx.GraphProto) -> dict[str, Any] | None:
    """Returns the size, the boxes and the paths of the edges, or None for a graph that is too large to take in."""
    if len(graph.node) > MOST_NODES or not (boxes := _boxes(graph)):
        return None
    readers = defaultdict(list)
    for box in boxes:
        box.layer = max((boxes[source].layer + 1 for source in box.sources), default=0)
        for source in box.sources:
            readers[source].append(box)
    for index in sorted(readers, reverse=True):  # Each box sits just above its first reader.
        boxes[index].layer = min(reader.layer for reader in readers[index]) - 1
    layers: dict[int, list[_Box]] = defaultdict(list)
    for box in boxes:
        layers[box.layer].append(box)
    spans = {layer: sum(box.width + _GAP_X for box in row) for layer, row in layers.items()}
    width, y = max(spans.values()) + 2 * _GAP_X, 2
    for layer, row in sorted(layers.items()):
        row.sort(key=lambda box: fmean([boxes[s].x for s in box.sources]) if box.sources else width)
        x, tallest = (width - spans[layer] + _GAP_X) / 2, max(box.height for box in row)
        for box in row:
            box.x, box.y = round(x + box.width / 2), y + (tallest - box.height) // 2
            x += box.width + _GAP_X
        y += tallest + _GAP_Y
    edges, lanes = [], []
    for box in boxes:
        for position, above in enumerate(sorted((boxes[s] for s in box.sources), key=lambda source: source.x)):
            end = round(box.x + box.width * ((position + 1) / (len(box.sources) + 1) - 0.5)), box.y
            points = [(above.x, above.y + above.height), end]
            if between := [other for layer in range(above.layer + 1, box.layer) for other in layers[layer]]:
                lane = round(max(other.x + other.width / 2 for other in between)) + 10
                while lane in lanes:
                    lane += 4
                lanes.append(lane)
                points[1:1] = [(lane, min(o.y for o in between)), (lane, max(o.y + o.height for o in between))]
            curves = (f"C{a} {(b + d) / 2:g} {c} {(b + d) / 2:g} {c} {d}" for (a, b), (c, d) in pairwise(points))
            edges.append(f"M{points[0][0]} {points[0][1]}{''.join(curves)}")
    width = max([width, *(lane + 4 for lane in lanes)])
    return {"width": width, "height": y - _GAP_Y + 2, "edges": edges, "boxes": [vars(box) for box in boxes]}

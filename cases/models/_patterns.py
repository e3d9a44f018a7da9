"""Optimizer patterns, and the disturbances that each of them meets.

A pattern has a plain form that runtimes fuse or remove, and other forms: some may be rewritten too, and some only
look as if they could. A disturbance changes the plain form in a way that a careless rewrite overlooks.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from conformance.authoring import Draw, Example, family, is_float

from ._builder import Graph, Tensor
from ._declarations import DECLARATIONS
from ._degenerate import degenerate_family

Build = Callable[..., Any]
"""From a `Graph` to the result, or a list of results. The plain form's first result is float32."""
Disturbance = Callable[[Graph, list[Tensor]], list[Tensor]]
"""From a graph and its results to the model's outputs."""


def _same_shape(x: Tensor) -> Tensor:
    return x.graph.Reshape(x, np.array([size or 0 for size in x.known_dims], np.int64))


def _on_floats(no_op: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: no_op(x) if is_float(x.dtype) else x


_NO_OPS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x.graph.Identity(x),
    "cast": lambda x: x.cast(x.dtype),
    "dropout": _on_floats(lambda x: x.graph.Dropout(x)),
    "reshape": _same_shape,
    "add0": _on_floats(lambda x: x + 0),
    "mul1": _on_floats(lambda x: x * 1),
}


def _is_weight(tensor: Tensor) -> bool:
    """Constants of type int64 are shapes, axes and indices."""
    return tensor.constant and tensor.dtype != np.int64


def _insert(no_op: str, chosen: Callable[[Tensor], bool], g: Graph, results: list[Tensor]) -> list[Tensor]:
    """Puts a no-op on every edge that leaves a chosen tensor."""

    def edge(value: Any) -> Any:
        return _NO_OPS[no_op](value) if isinstance(value, Tensor) and chosen(value) else value

    nodes, g.nodes = g.nodes, []
    for node in nodes:
        node.inputs = [edge(tensor) for tensor in node.inputs]
        node.named = {name: edge(value) for name, value in node.named.items()}
        g.nodes.append(node)
    return [edge(result) for result in results]


def _cast_inputs(g: Graph, results: list[Tensor]) -> list[Tensor]:
    """The casts open the graph, since the order of the nodes decides which of two rewrites comes first."""
    results = _insert("cast", lambda x: x in g.inputs, g, results)
    g.nodes.sort(key=lambda node: node.inputs[0] not in g.inputs)
    return results


def _tap(place: float, consumed: bool, g: Graph, results: list[Tensor]) -> list[Tensor]:
    """Gives an intermediate a second consumer, or makes it an output. `place` runs from 0, the first, to 1."""
    inner = [tensor for node in g.nodes for tensor in node.outputs if tensor not in results]
    inner = [tensor for tensor in inner if not tensor.constant] or inner
    tensor = inner[round(place * (len(inner) - 1))]
    if consumed:
        tensor = g.Neg(tensor) if is_float(tensor.dtype) else tensor.cast("f32")
    return [*results, tensor]


def _as_slope(g: Graph, results: list[Tensor]) -> list[Tensor]:
    data = g.feed([g.draw.array(value.shape, "f32", -1.5, -0.5) for value in results[0].values])
    return [g.PRelu(data, results[0]), *results[1:]]


def _as_shape(g: Graph, results: list[Tensor]) -> list[Tensor]:
    return [g.Expand(g.input("1", 1, 2), g.Shape(results[0])), *results]


def _weights_at_run_time(g: Graph, results: list[Tensor]) -> list[Tensor]:
    g.inputs += filter(_is_weight, g.constants)
    g.constants = [tensor for tensor in g.constants if not _is_weight(tensor)]
    return results


def _constant_nodes(g: Graph, results: list[Tensor]) -> list[Tensor]:
    g.constant_nodes = True
    return results


def _weights_shared(g: Graph, results: list[Tensor]) -> list[Tensor]:
    """A second copy of the pattern reads the same weights, so a fusion must not change them in place."""
    twins: dict[Any, Tensor] = {x: g.feed([np.flip(v).copy() for v in x.values], x.dims) for x in list(g.inputs)}
    for node in [node for node in g.nodes if not node.outputs[0].constant]:
        g.append(replace(node, inputs=[twins.get(x, x) for x in node.inputs]))
        twins |= zip(node.outputs, g.nodes[-1].outputs, strict=True)
    return [*results, *(twins[result] for result in results)]


_PLACES = {1: {"": 0.0}, 2: {"_first": 0.0, "_last": 1.0}, 3: {"_first": 0.0, "_middle": 0.5, "_last": 1.0}}
_SYMBOLIC = ("noop_identity", "noop_add0", "as_shape")


def _disturbances(taps: int, weights: bool) -> dict[str, Disturbance]:
    found: dict[str, Disturbance] = {f"noop_{n}": partial(_insert, n, lambda x: not x.constant) for n in _NO_OPS}
    found["cast_inputs"] = _cast_inputs
    for suffix, place in _PLACES[taps].items():
        found |= {f"shared{suffix}": partial(_tap, place, True), f"output{suffix}": partial(_tap, place, False)}
    found |= {"as_slope": _as_slope, "as_shape": _as_shape}
    if weights:
        found["aliased_weights"] = partial(_insert, "identity", _is_weight)
        found |= {"runtime_weights": _weights_at_run_time, "shared_weights": _weights_shared}
        found["constant_nodes"] = _constant_nodes
    return found


def pattern(
    name: str,
    *,
    taps: int = 1,
    weights: bool = True,
    opset: int = 18,
    oldest: int | None = None,
    quick: bool = False,
    symbolic: bool = False,
    usual: Literal["static", "symbolic"] = "static",
    degenerate: Literal["all", "plain", "none"] = "all",
    **forms: Mapping[str, Any],
) -> Callable[[Build], Build]:
    """Defines the families `models/<name>` and `models/degenerate/<name>`.

    Each form is a set of arguments, and the plain form has none.
    `taps` is the number of intermediates to disturb, and `weights` whether the plain form has constants to disturb.
    The plain form also appears at the opset `oldest`. The other forms and most disturbances have the `usual` kind of
    dims, and with `symbolic` all forms get both kinds. `degenerate` says which forms get degenerate variants.
    """
    disturbances = _disturbances(taps, weights)

    def wanted(p: Mapping[str, Any]) -> bool:
        if p["change"] in DECLARATIONS:
            return not p["form"] and (p["shapes"] == "symbolic" or p["change"] == "inferred_shapes")
        if p["change"]:
            return not p["form"] and p["shapes"] == ("symbolic" if p["change"] in _SYMBOLIC else usual)
        return symbolic or not p["form"] or p["shapes"] == usual

    def register(build: Build) -> Build:
        @family(
            f"models/{name}",
            form=("", *forms),
            shapes=("static", "symbolic") if usual == "static" else ("symbolic", "static"),
            change=("", *disturbances, *([f"opset{oldest}"] if oldest else []), *DECLARATIONS),
            where=wanted,
            pr=lambda p: p["change"] not in DECLARATIONS,
            quick=lambda p: quick and (p["form"], p["shapes"], p["change"]) == ("", "static", ""),
        )
        def example(draw: Draw, form: str, shapes: str, change: str) -> Example:
            g = Graph(draw, oldest if oldest and change == f"opset{oldest}" else opset, shapes == "symbolic")
            result = build(g, **forms.get(form, {}))
            results = result if isinstance(result, list) else [result]
            made = g.example(*(disturbances[change](g, results) if change in disturbances else results))
            if change in DECLARATIONS:
                DECLARATIONS[change](made.model)
            return made

        if degenerate != "none":
            degenerate_family(name, build, forms if degenerate == "all" else {}, opset)
        return build

    return register


def alternatives(name: str, shape: str, plain: Build, **given: Any) -> None:
    """A pattern whose forms are functions of the graph and one input. Other arguments go to `pattern`."""
    options: dict[str, Any] = {key: {"form": value} if callable(value) else value for key, value in given.items()}
    pattern(name, **options)(lambda g, form=plain: form(g, g.input(shape)))

"""Short chains that an optimizer has a rule for."""

from collections.abc import Callable

from conformance.authoring import Draw, Example, family

from ._builder import END, Graph, Tensor
from ._quantization import Grid, layer


def _requantized(g: Graph) -> Tensor:
    grid = Grid()
    return grid(grid(grid.input(g, "N 4 4")).transpose(0, 2, 1))


def _attention(g: Graph, middle: Callable[[Tensor], Tensor]) -> Tensor:
    q, k, v = (g.input("N 4 4 4", -1, 1) for _ in range(3))
    return middle(q.transpose(0, 2, 1, 3) @ (k.transpose(0, 2, 3, 1) * g.input("1 4 1 1", 0.5, 1))) @ v


def _flat_softmax(scores: Tensor) -> Tensor:
    return scores.graph.Softmax(scores.reshape(-1, 4), axis=1).reshape(-1, 4, 4, 4)


def _expanded_mask(scores: Tensor) -> Tensor:
    g = scores.graph
    keep = g.Expand(g.input("1 4 4 1", dtype="bool"), g.Shape(scores))
    return g.Softmax(g.Where(keep, scores, -4.0), axis=3)


def _nearest(x: Tensor) -> Tensor:
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return x.graph.Resize(x, scales=[2.0, 2.0], axes=[1, 2], **modes)


def _quantized_product(g: Graph) -> Tensor:
    """The result stays a float, so its scale is folded into the product and not into a next grid."""
    grid = Grid(zero=0, dtype="i8")
    made = layer(g, grid, (8, 8), 1, per_channel=True)
    return grid(grid.input(g, "M 8")) @ made.weight_grid.dequantize(made.weight)


_FORMS: dict[str, Callable[[Graph], Tensor]] = {
    "slices_of_two_axes": lambda g: g.input("N 6 6").slice(1, 1, 5).slice(-1, 2, END, 2),
    "slices_of_one_axis": lambda g: g.input("N 6 6").slice(2, 1, 5).slice(-1, 1, 3),
    "bytes_transposed": lambda g: g.input("N 4 4", 0, 255, "u8").cast("f32").transpose(0, 2, 1),
    "transposed_to_bytes": lambda g: g.input("N 4 4", 0, 100, "i32").transpose(0, 2, 1).cast("u8"),
    "resized_mean": lambda g: g.ReduceMean(_nearest(g.input("N 4 4 4")), axes=[1], keepdims=0),
    "requantized": _requantized,
    "quantized_product": _quantized_product,
    "flat_softmax": lambda g: _attention(g, _flat_softmax),
    "expanded_mask": lambda g: _attention(g, _expanded_mask),
}


@family("models/short_chains", form=tuple(_FORMS), shapes=("static", "symbolic"), pr=lambda p: p["shapes"] == "static")
def short_chains(draw: Draw, form: str, shapes: str) -> Example:
    g = Graph(draw, symbolic=shapes == "symbolic")
    return g.example(_FORMS[form](g))
